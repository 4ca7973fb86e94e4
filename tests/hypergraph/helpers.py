from hypergraph.data import store
from hypergraph.data.files import encode_picture
from hypergraph.training import cycles, gradient_steps, pseudo_labels


def write_picture(path, pixels):
    """Write a picture as another program would, with no origin."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_picture(pixels, path.suffix))


def weights(run):
    files = run.path.glob("cycle*/e*/*.safetensors")
    return {path.relative_to(run.path).as_posix(): path.read_bytes() for path in files}


def interrupted(fit, every, monkeypatch):
    """Stop and repeat `fit` after `every` files of tensors; return its run, and their count."""
    writes = []

    def save_then_stop(path, tensors):
        store.save_tensors(path, tensors)
        writes.append(path)
        if len(writes) % every == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(gradient_steps, "CHECKPOINT_SECONDS", 0)
    for module in (gradient_steps, cycles, pseudo_labels):
        monkeypatch.setattr(module, "save_tensors", save_then_stop)
    for _ in range(20):
        try:
            return fit(), len(writes)
        except KeyboardInterrupt:
            continue
    raise AssertionError("The run never finished.")
