# MIMIC-CXR-JPG. DATA holds files/ and the tables.
# StudyDate is shifted by a different amount for each patient; the time of day is real.
table:
  - mimic-cxr-*-metadata.csv*
  - mimic-cxr-*-split.csv*
  - mimic-cxr-*-chexpert.csv*
path: dicom_id
join: study_id
group: subject_id
split: split
time: [StudyDate, StudyTime]
label:
  - Atelectasis
  - Cardiomegaly
  - Consolidation
  - Edema
  - Enlarged Cardiomediastinum
  - Fracture
  - Lung Lesion
  - Lung Opacity
  - No Finding
  - Pleural Effusion
  - Pleural Other
  - Pneumonia
  - Pneumothorax
  - Support Devices
uncertain: negative
