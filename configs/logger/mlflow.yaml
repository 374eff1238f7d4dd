# Logs to MLflow, by default into the run's folder.
_target_: pytorch_lightning.loggers.MLFlowLogger
experiment_name: imgcls # the name of the experiment in MLflow
tracking_uri: sqlite:///${run_dir}/mlflow.db # a local database, or the address of an MLflow server
artifact_location: ${run_dir}/mlflow # where MLflow stores files; null lets the server choose
