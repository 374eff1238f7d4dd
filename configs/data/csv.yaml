# Images that a table or a list names.
_target_: imgcls.data.csv.CsvDataModule
table: null # a .csv, .tsv, .txt, .xlsx, .jsonl, .json, .xml or .parquet file, or any file that holds pictures and labels
val_table: null # a table like it, of the images that validate
test_table: null # and one of the test images
images: null # the folder that its ids refer to; by default each table's own
id_column: null # inferred where only one reading is sensible; a list, such as [front,back], makes each row a subject
label_column: null # likewise; a name or a number from 1, or a list with a column for each class
targets: null # several columns with a head each, as in [kind,severity] or '{kind:multiclass,severity:ordinal}'
input_columns: null # columns that the model gets beside the image, as in [age,site] or '{age:number,zip:category,seen:date}'
missing_values: auto # cells of labels and inputs that are gaps, as NA is: [-1,999]; auto finds a -999 far below its column
uncertain: null # what -1 means among 0/1 columns: ignore, 0 or 1
votes: false # true reads the label columns as counts of votes, which equal totals show by themselves
sheet: null # the sheet of a workbook; by default it is the one that names the images
split_column: auto # your own split: train, val and test, true and false, or fold numbers; auto finds it; null uses none
keep_columns: [] # other columns, which reach the module as batch.columns[name]
subject_column: null # rows with the same value here, such as the plant, have one label, and get one answer
box_columns: null # each row is a box in its image, in pixels, as in [xmin,ymin,xmax,ymax]
boxes: false # true makes a sample of each box of a COCO file, or of a folder of Pascal VOC files
