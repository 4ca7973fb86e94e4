"""Alpha-expansion against pygco and PyMaxflow, each on one thread and run to convergence.

Our time includes checking the input and building the graph. Converting the energy to the form
that a peer wants is left out of the peer's. Peers get our start, the cheapest labels, and our
order of moves, which speeds them up too.
"""

from collections.abc import Callable, Iterator
from functools import partial

import maxflow
import numpy as np
from gco import GCO
from scipy import ndimage, sparse
from skimage import color, data, segmentation
from sklearn.cluster import KMeans

import mimseg
from mimseg.inference import alpha_expansion, potts_energy

from ._timing import Row, data_folder, print_table, timed

Energy = tuple[np.ndarray, np.ndarray, np.ndarray]
Run = Callable[[], np.ndarray]
Peer = Callable[[np.ndarray, np.ndarray, np.ndarray], Run]


def mim_energy() -> Energy:
    """Return the energy of the last round of a default fit on MSRC-21."""
    train = mimseg.datasets.load_msrc21(data_folder("msrc21"), split="trainval")
    model = mimseg.MIM(features="classical", random_state=0).fit(train.images, train.tags)
    return model.training_energy()


def grid_edges(nodes: np.ndarray) -> np.ndarray:
    """Return the pairs of values that are side by side or one above the other."""
    across = np.stack([nodes[:, :-1], nodes[:, 1:]], axis=-1).reshape(-1, 2)
    down = np.stack([nodes[:-1], nodes[1:]], axis=-1).reshape(-1, 2)
    return np.vstack([across, down])


def grid_energy(unary: np.ndarray, weight: float) -> Energy:
    """Return the energy of (H, W, n_labels) costs on a 4-connected grid."""
    height, width, n_labels = unary.shape
    edges = grid_edges(np.arange(height * width).reshape(height, width))
    return unary.reshape(-1, n_labels), edges, np.full(len(edges), weight)


def stereo_costs() -> np.ndarray:
    """Return truncated colour differences for 32 disparities of a Middlebury pair, at half size."""
    left, right = (view[::2, ::2].astype(float) for view in data.stereo_motorcycle()[:2])
    costs = [np.abs(left - np.roll(right, shift, axis=1)).mean(axis=2) for shift in range(32)]
    return np.minimum(np.stack(costs, axis=2), 20)


def denoising_costs() -> np.ndarray:
    """Return the distance of a noisy 256 x 256 photo from 16 grey levels."""
    noisy = np.random.default_rng(0).normal(data.camera()[::2, ::2], 20)
    return np.abs(noisy[..., None] - np.linspace(0, 255, 16))


def superpixel_energy() -> Energy:
    """Return the energy of giving each of a photo's superpixels one of 21 colours."""
    photo = data.astronaut()
    regions = segmentation.slic(photo, 5000, start_label=0)
    ids = np.arange(regions.max() + 1)
    lab = color.rgb2lab(photo)
    means = np.column_stack([ndimage.mean(lab[..., band], regions, ids) for band in range(3)])
    pairs = np.sort(grid_edges(regions), axis=1)
    edges, lengths = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
    return KMeans(21, random_state=0).fit_transform(means), edges, 0.5 * lengths


def pygco(unary: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> Run:
    """Prepare a run of the `GCO` class on int32 terms, with repeated edges merged."""
    n_nodes = len(unary)
    pairs = sparse.coo_array((weights, (edges.min(axis=1), edges.max(axis=1))), (n_nodes, n_nodes))
    pairs = sparse.triu(pairs.tocsr(), k=1)
    unary = unary - unary.min(axis=1, keepdims=True)
    forbidden = 2 * ((pairs + pairs.T).sum(axis=1).max() + unary[np.isfinite(unary)].max())
    scale = 1e6 / forbidden
    costs = np.rint(np.minimum(unary, forbidden) * scale).astype(np.int32)
    neighbours = [array.astype(np.int32) for array in (*pairs.coords, np.rint(pairs.data * scale))]
    start = unary.argmin(axis=1).tolist()

    def run() -> np.ndarray:
        graph = GCO()
        graph.create_general_graph(*costs.shape)
        graph.set_data_cost(costs)
        graph.set_all_neighbors(*neighbours)
        for node, label in enumerate(start):
            graph.init_label_at_site(node, label)
        graph.expansion()
        labels = graph.get_labels()
        graph.destroy_graph()
        return labels

    return run


def pymaxflow(unary: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> Run:
    """Prepare a run of PyMaxflow on moves that NumPy builds, which beats its `aexpansion_grid`."""
    n_nodes, n_labels = unary.shape
    nodes, by_label = np.arange(n_nodes), np.ascontiguousarray(unary.T)
    i, j = np.ascontiguousarray(edges.T)

    def run() -> np.ndarray:
        labels, paid = unary.argmin(axis=1), unary.min(axis=1)
        graph = maxflow.Graph[float](n_nodes, len(edges))
        alpha = n_quiet = 0
        while n_quiet < n_labels:
            at_i, at_j = labels[i], labels[j]
            stay = weights * (at_i != at_j)
            i_moves, j_moves = weights * (at_j != alpha), weights * (at_i != alpha)
            capacity = (i_moves + j_moves - stay) / 2
            loss = by_label[alpha] - paid + 1e-9  # a tie stays
            loss += np.bincount(i, i_moves - stay - capacity, n_nodes)
            loss += np.bincount(j, j_moves - stay - capacity, n_nodes)
            graph.reset()
            graph.add_nodes(n_nodes)
            graph.add_edges(i, j, capacity, capacity)
            graph.add_grid_tedges(nodes, np.maximum(loss, 0), np.maximum(-loss, 0))
            graph.maxflow()
            moves = graph.get_grid_segments(nodes) & (labels != alpha)
            labels[moves], paid[moves] = alpha, by_label[alpha, moves]
            n_quiet = 1 if moves.any() else n_quiet + 1
            alpha = (alpha + 1) % n_labels
        return labels

    return run


def compare(stage: str, energy: Energy, peers: dict[str, Peer], repeats: int = 1) -> Iterator[Row]:
    """Yield a row per peer. Energies are taken above each node's cheapest unary cost."""
    unary, edges, weights = energy
    counts = np.bincount(unary.argmin(axis=1), minlength=unary.shape[1])
    energy = np.ascontiguousarray(unary[:, np.argsort(-counts, kind="stable")]), edges, weights
    floor = unary.min(axis=1).sum(dtype=np.float64)
    ours, labels = timed(partial(alpha_expansion, *energy), max(repeats, 3))
    our_energy = potts_energy(*energy, labels) - floor
    for name, peer in peers.items():
        theirs, labels = timed(peer(*energy), repeats)
        excess = our_energy / (potts_energy(*energy, labels) - floor) - 1
        yield Row(f"Alpha-expansion, {stage}", name, ours, theirs, f"energy {excess:+.3%}")


def rows() -> Iterator[Row]:
    """Yield the row on MSRC-21, then those with no label forbidden."""
    yield from compare("MIM energy", mim_energy(), {"pygco": pygco})
    peers = {"pygco": pygco, "PyMaxflow": pymaxflow}
    yield from compare("stereo grid", grid_energy(stereo_costs(), 10.0), peers, repeats=2)
    yield from compare("denoising grid", grid_energy(denoising_costs(), 15.0), peers, repeats=3)
    yield from compare("superpixel graph", superpixel_energy(), peers, repeats=10)


if __name__ == "__main__":
    print_table(rows())
