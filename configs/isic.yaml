# ISIC 2020. DATA holds train/ and the ground truth.
# The 2019 and 2024 sets, with their two tables each, need no config.
table: ISIC_2020_Training_GroundTruth*.csv
path: image_name
label: target
label_values: {0: benign, 1: malignant}
group: patient_id
# Both restate the label.
ignore_columns: [diagnosis, benign_malignant]
