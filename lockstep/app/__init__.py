"""The commands, `lockstep.run`, and the pipeline that takes a job through its stages."""
