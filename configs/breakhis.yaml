# BreakHis. Everything is in the path:
# .../benign/SOB/adenosis/SOB_B_A_14-22549AB/40X/SOB_B_A-14-22549AB-40-001.png
# For the eight tumour types, move the name `label` to the folder after SOB.
path_pattern: '(?P<label>benign|malignant)/SOB/[^/]+/[^/]+/(?P<magnification>\d+X)/'
label: label
# Slides that differ only in their closing letters are kept together.
group_pattern: '-(\d\d-\d+)[A-Za-z]*-\d+-\d+\.'
