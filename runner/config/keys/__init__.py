"""What an experiment may say, and the checks on it. Defaults live in conf/."""
