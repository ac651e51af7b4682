"""Whether FAISS's work goes to a GPU."""

from ood.errors import OodError, unknown


def on_gpu(device: str) -> bool:
    """Resolve "auto", "cpu" or "cuda". FAISS then uses every GPU that it sees."""
    if device not in ("auto", "cpu", "cuda"):
        raise unknown("device", device, ("auto", "cpu", "cuda"))
    if device == "cpu":
        return False

    import faiss

    if faiss.get_num_gpus():
        return True
    if device == "cuda":
        raise OodError(
            "FAISS sees no GPU. It needs one, and faiss-gpu in place of faiss-cpu: "
            "`pip uninstall faiss-cpu`, then `pip install faiss-gpu`. Or use --device cpu."
        )
    return False
