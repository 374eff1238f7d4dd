_target_: pytorch_lightning.loggers.MLFlowLogger
experiment_name: imgcls # in MLflow
tracking_uri: sqlite:///${run_dir}/mlflow.db # or a server's address
artifact_location: ${run_dir}/mlflow # null leaves it to the server
