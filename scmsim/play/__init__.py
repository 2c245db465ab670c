"""The drivers that play an agent: in a study, on a trial's log, or one patient at a time."""
