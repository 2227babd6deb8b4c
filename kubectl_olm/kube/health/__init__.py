"""Why a pod or a Deployment does not run."""
