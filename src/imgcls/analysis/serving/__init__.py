"""`imgcls serve`: a page and an HTTP endpoint for trying a model. Nothing else imports this folder."""
