AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false

# The workloads do these on purpose.
Lint/UnreachableLoop:
  Enabled: false
Naming/AsciiIdentifiers:
  Enabled: false
