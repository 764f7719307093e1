"""Results on to the laboratory information system, as HL7 ORU^R01 over MLLP."""
