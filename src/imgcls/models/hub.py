"""Downloads a file from the Hugging Face hub, or finds it in the hub's cache."""

from ..errors import UserError
from ..system.console import log

OTHERWISE = "Use model.pretrained=FILE for weights on disk, or model.pretrained=false to start from random ones."
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


def download(repository: str, filename: str = "model.safetensors") -> str:
    import huggingface_hub
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, filename), str):
        return cached
    try:
        # One quick request first: the download itself retries for minutes on a dead network.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, filename), timeout=10)
        log.info(f"Downloading {filename} of {repository}")
        return huggingface_hub.hf_hub_download(repository, filename)
    except GatedRepoError as error:
        raise UserError(
            f"{repository} is gated. Accept its terms at https://huggingface.co/{repository}, and {_LOG_IN}. {OTHERWISE}"
        ) from error
    except RepositoryNotFoundError as error:  # the hub does not say whether it is private or absent
        raise UserError(
            f"Cannot download {filename} of {repository}. Check the name, and if it is private, {_LOG_IN}. {OTHERWISE}"
        ) from error
    except Exception as error:  # the hub's and its HTTP client's errors share no base class
        raise UserError(
            f"Cannot download {filename} of {repository} ({type(error).__name__}). Check the name and the "
            f"connection. {OTHERWISE}"
        ) from error
