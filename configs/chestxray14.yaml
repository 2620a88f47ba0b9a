# NIH ChestX-ray14. DATA holds images_001/ to images_012/, the table and the two lists.
table: Data_Entry_2017*.csv
path: Image Index
label: Finding Labels
group: Patient ID
split_lists:
  train: train_val_list.txt
  test: test_list.txt
