# HAM10000. DATA holds the two image folders and the table.
# The set has no patient IDs, so two lesions of one patient count as two patients.
table: HAM10000_metadata*
path: image_id
label: dx
group: lesion_id
