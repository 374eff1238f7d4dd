_target_: imgcls.data.csv.CsvDataModule
table: null # a .csv, .tsv or .xlsx file
images: null # the folder that its ids refer to; by default the table's own
id_column: null # inferred where only one reading is sensible
label_column: null # likewise; one name, or a list of 0/1 columns
group_column: null # rows of one group, such as a patient, never straddle a split
split_column: null # your own split: train, val and test, or fold numbers
keep_columns: [] # other columns, which reach the module as batch.columns[name]
