# CheXpert. DATA holds train/, valid/, train.csv and valid.csv.
table: [train.csv, valid.csv]
path: Path
group_pattern: 'patient\d+'
label:
  - No Finding
  - Enlarged Cardiomediastinum
  - Cardiomegaly
  - Lung Opacity
  - Lung Lesion
  - Edema
  - Consolidation
  - Pneumonia
  - Atelectasis
  - Pneumothorax
  - Pleural Effusion
  - Pleural Other
  - Fracture
  - Support Devices
uncertain: negative
