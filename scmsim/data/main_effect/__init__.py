"""The comparison of a trial's arms that its report leads with."""
