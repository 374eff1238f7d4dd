# Images that a table or a list names.
_target_: imgcls.data.csv.CsvDataModule
table: null # a .csv, .tsv, .txt, .xlsx, .jsonl, .json or .parquet file
val_table: null # a table like it, of the images that validate
test_table: null # and one of the test images
images: null # the folder that its ids refer to; by default each table's own
id_column: null # inferred where only one reading is sensible
label_column: null # likewise; a name or a number from 1, or a list with a column for each class
uncertain: null # what -1 means among 0/1 columns: ignore, 0 or 1
split_column: null # your own split: train, val and test, or fold numbers
keep_columns: [] # other columns, which reach the module as batch.columns[name]
