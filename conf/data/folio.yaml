sets:
  folio:
    preset: folio
