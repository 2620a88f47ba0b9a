"""Recognize the columns that identify a person and must not reach an output."""

import re

# The patterns apply to the output of `split_words`: lowercase words separated by one space.
_PERSON_TERMS = (
    r"(patient|pat|pt|subject|subj|participant|person|client|customer|child|first|last|given|family"
    r"|full|middle|maiden|sur|fore|nick|user|owner|farmer|mother|father|parent|guardian|spouse|kin"
    r"|contact|doctor|dr|physician|clinician|provider|radiologist|dermatologist|pathologist|surgeon"
    r"|nurse|operator|technician|photographer|[flp])"
)
_PERSONAL_NAME = re.compile(
    rf"\b{_PERSON_TERMS}( ?s)? ?(names?|nm)\b|\bname (of (the )?)?{_PERSON_TERMS}\b|\binitials\b"
    r"|^(names?|nom|nombre|nome|naam|姓名|氏名)$"
    r"|\b(pr[eé]nom|apellidos?|cognome|sobrenome|(vor|nach|patienten)name|(voor|achter)naam)\b"
)
# `lat` is also short for lateral, so it is a coordinate only alone or with these words.
_COORDINATE_TERMS = r"(gps|geo|exif|location|loc|site|home|field|plot|decimal|deg|degrees|dd|\d+)"
LATITUDE = re.compile(rf"\blatitude\b|^({_COORDINATE_TERMS} ?)*lat( {_COORDINATE_TERMS})*$")
LONGITUDE = re.compile(
    rf"\b(lon|lng|longitude)\b|^({_COORDINATE_TERMS} ?)*long?( {_COORDINATE_TERMS})*$"
)
_PERSONAL_DETAIL = re.compile(
    r"\b(dob|d o b|born|b ?day|birthday|dateofbirth|of birth|naissance|nacimiento|geburts\w+)\b"
    r"|\b(birth|brth) ?(date|dt|dtc|dttm|datetime|year|yr|time)\b|^((date|dt|year) )?birth$"
    r"|\b(gps|geohash|geolocation|easting|northing|utm|wkt|lat ?(lon|long|lng))\b"
    rf"|^({_COORDINATE_TERMS} )*(coordinates|coords)$"
    r"|\b(address|addr|street|postcode|postal|zip|zipcode|e ?mail|ssn|social security|passport)\b"
    r"|\b(mrn|medical record|(nhs|hospital|chart|insurance|accession) ?(number|num|no|nr))\b"
    r"|\bnational id\b|\b(phone|telephone|tel|mobile)( number| no)?$"
)
_FREE_TEXT = re.compile(r"\b(notes?|comments?|remarks?|free ?text|narrative|report text)$")


def is_identifying_column(words: str) -> bool:
    """Return whether a column name denotes personal details, coordinates or free text."""
    patterns = (_PERSONAL_NAME, _PERSONAL_DETAIL, _FREE_TEXT, LATITUDE, LONGITUDE)
    return any(pattern.search(words) for pattern in patterns)
