_target_: medcap.data.LabelTable
labels: ???            # the table: CSV, TSV, JSON Lines or xlsx; or one for each split, as [TRAIN,VAL,TEST]
images: ???            # the folder or zip that holds the images or the DICOM export, at any depth
sheet: null            # the workbook's sheet, by name or number; null finds it
encoding: null         # of a file that is not Unicode, such as gbk or cp1251; null takes Windows-1252, with a warning
delimiter: null        # between the cells: space, tab or any one mark; null finds a comma, semicolon, tab or |
# Columns go by name, or by number from 1. null finds them by their usual names.
id_column: null        # says which image or study a row is about
label_columns: null    # one column of labels, or a list of 0/1 columns; none for no labels
choice_columns: null   # columns with one value in each row, such as [modality,plane]; null is none
number_columns: null   # columns with a number to predict in each row, such as [age]; null is none
caption_columns: null  # the caption, or a list of columns to join into one; none for no captions
report_columns: null   # columns of radiology reports to read the labels from, such as [findings,impression]
split_column: null     # holds train, val or test; none draws a split even so
group_column: null     # the patient or article, kept on one side of a drawn split; none for no groups
join: null             # what the ids are: file, folder, or a DICOM field such as AccessionNumber; null finds it
label_separator: null  # between the labels in a cell; null takes ; or | if the column has one, else a comma
uncertain: null        # what -1 in a 0/1 column means: absent, present or unknown; null refuses it
blank: null            # what an empty cell among the labels means: absent or unknown; null is absent, but NA is unknown
# For reports, uncertain=null is unknown, and blank= says what an unmentioned finding is.
report_findings: null  # what to read from them, such as [edema,pleural effusion] or chexpert; null takes the common ones
claim_vocabulary: null # a YAML file with further findings and synonyms for that
other_languages: null  # for a report that is not in English: skip, or read by claim_vocabulary; null refuses it
val_share: 0.1         # the share that is held out for validation when the table names no such rows
test_share: 0.1        # the share that is held out for testing when the table has no split column
split_seed: 0          # the seed of that split
