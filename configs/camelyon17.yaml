# Camelyon17, as WILDS packs it. DATA holds patches/ and metadata.csv.
table: metadata.csv
path: 'patch_patient_{patient:03}_node_{node}_x_{x_coord}_y_{y_coord}.png'
label: tumor
label_values: {0: normal, 1: tumor}
group: patient
# WILDS holds out whole hospitals. The table's own `split` divides patches within each slide.
split: center
split_values: {0: train, 3: train, 4: train, 1: val, 2: test}
ignore_columns: [split, slide]
