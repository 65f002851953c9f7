"""What facts and marts share to record a restatement. Each works out its own causes, in its `restated` module."""
