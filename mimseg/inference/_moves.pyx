"""Alpha-expansion over a sparse set of labels per node.

No graph is built for a move: the nodes that may take the label are marked in one shared network,
and `_maxflow` reads capacities off their labels. A node's *gain* is its source capacity. Each label
keeps its gains and its flow from one sweep to the next, so that its next move recomputes only
around nodes that have changed, and is skipped if there are none.
"""

import numpy as np

from cython cimport floating
from libc.math cimport frexp, ldexp
from libc.stdlib cimport free, realloc

from .._types cimport i32, i64, u8, wide_void
from ._maxflow cimport FREE, Link, Network, capacity, cut, push

cdef enum:
    PRECISION = 59  # all weights add up to less than 2 ** PRECISION, so that no gain overflows

cdef struct Member:  # a node and a label that it may take
    i64 cost
    i64 gain
    i32 node

cdef struct Flow:
    i64 amount
    i32 arc
    i32 tail

cdef struct Label:
    Member* members
    Flow* flows  # left by its last move
    i32 n_members, n_flows
    i32 last_move


cdef class Solver:
    """The working memory of one minimisation. Call `set_weights`, `set_costs`, then `run`."""

    cdef Network net
    cdef list arrays
    cdef double scale
    cdef Py_ssize_t n_nodes, n_arcs, n_labels, flow_budget
    cdef Label* labels
    cdef i64* cost  # per node, of its present label
    cdef i32* changed  # per node: the last move that changed it or a neighbour
    cdef i32* sources
    cdef i32 move

    def __init__(self, const i32[::1] first, const i32[::1] head, const i32[::1] sister, n_labels):
        self.n_nodes, self.n_arcs, self.n_labels = first.shape[0] - 1, head.shape[0], n_labels
        self.arrays = [first, head, sister]
        self.net.first, self.net.head, self.net.sister = &first[0], &head[0], &sister[0]
        self.net.flow = <i64*> self.zeros(self.n_arcs, sizeof(i64))
        self.net.is_used = <u8*> self.zeros(self.n_arcs, sizeof(u8))
        self.net.used = <i32*> self.zeros(self.n_arcs // 2, sizeof(i32))
        self.net.state = <i32*> self.zeros(self.n_nodes, sizeof(i32))
        self.net.excess = <i64*> self.zeros(self.n_nodes, sizeof(i64))
        self.net.links = <Link*> self.zeros(self.n_nodes, sizeof(Link))
        self.net.orphans = <i32*> self.zeros(self.n_nodes, sizeof(i32))
        self.net.freed = <i32*> self.zeros(self.n_nodes, sizeof(i32))
        self.cost = <i64*> self.zeros(self.n_nodes, sizeof(i64))
        self.changed = <i32*> self.zeros(self.n_nodes, sizeof(i32))
        self.sources = <i32*> self.zeros(self.n_nodes, sizeof(i32))
        self.labels = <Label*> self.zeros(self.n_labels, sizeof(Label))

    cdef void* zeros(self, Py_ssize_t count, Py_ssize_t size) except NULL:
        cdef u8[::1] array = np.zeros((count + 1) * size, np.uint8)
        self.arrays.append(array)
        return &array[0]

    def set_weights(self, const i32[::1] slot, const floating[::1] weights):
        """Put the weights on the arcs, as integers."""
        cdef i64* half_weight = <i64*> self.zeros(self.n_arcs, sizeof(i64))
        cdef Py_ssize_t e
        cdef i32 arc
        cdef int exponent
        cdef double total = 1e-280
        self.net.half_weight = half_weight
        with nogil:
            for e in range(slot.shape[0]):
                total += weights[e] if slot[e] >= 0 else 0
            frexp(total, &exponent)
            self.scale = ldexp(1, PRECISION - exponent)  # a power of two keeps integers exact
            for e in range(slot.shape[0]):
                arc = slot[e]
                if arc >= 0:
                    half_weight[arc] += <i64> (weights[e] * self.scale / 2)
                    half_weight[self.net.sister[arc]] = half_weight[arc]

    def set_costs(
        self,
        const i64[::1] indptr,
        const i32[::1] indices,
        const floating[::1] costs,
        const i32[::1] start,
    ):
        """List each label's members, and label each node as `start` (or None) says."""
        cdef double[::1] cheapest = np.empty(self.n_nodes), limit = np.empty(self.n_nodes)
        cdef Py_ssize_t i, k, best, n_members = 0
        cdef i64 cost, strength
        cdef double extra
        cdef Label* label
        with nogil:
            for i in range(self.n_nodes):
                best, strength = indptr[i], 0
                for k in range(indptr[i], indptr[i + 1]):
                    best = k if costs[k] < costs[best] else best
                for k in range(self.net.first[i], self.net.first[i + 1]):
                    strength += 2 * self.net.half_weight[k]
                # At a local minimum a node pays at most its strength above its cheapest cost. No
                # move then gains by giving it a label that costs twice that, so those are left out.
                cheapest[i], limit[i] = costs[best], 2.0 * strength
                self.net.state[i] = 2 * indices[best]
                self.net.links[i] = Link(FREE, -1, 0, 0)
                for k in range(indptr[i], indptr[i + 1]):
                    if (costs[k] - cheapest[i]) * self.scale <= limit[i]:
                        self.labels[indices[k]].n_members += 1
                        n_members += 1

        cdef Member* members = <Member*> self.zeros(n_members, sizeof(Member))
        self.flow_budget = self.n_arcs + n_members
        with nogil:
            for k in range(self.n_labels):
                label = &self.labels[k]
                label.members, members = members, members + label.n_members
                label.n_members, label.last_move = 0, -1
            for i in range(self.n_nodes):
                for k in range(indptr[i], indptr[i + 1]):
                    extra = (costs[k] - cheapest[i]) * self.scale
                    if extra <= limit[i]:
                        label, cost = &self.labels[indices[k]], <i64> extra
                        label.members[label.n_members] = Member(cost, 0, <i32> i)
                        label.n_members += 1
                        if start is not None and start[i] == indices[k]:
                            self.net.state[i], self.cost[i] = 2 * indices[k], cost

    def run(self, i64 max_sweeps):
        """Expand each label in turn until none changes a node; return the labels."""
        result = np.empty(self.n_nodes, np.int32)
        cdef i32[::1] labels = result
        cdef Py_ssize_t i, n_quiet = 0
        with nogil:
            while n_quiet < self.n_labels and self.move // self.n_labels < max_sweeps:
                n_quiet = 1 if self.expand(self.move % self.n_labels) else n_quiet + 1
            for i in range(self.n_labels):
                free(self.labels[i].flows)
            for i in range(self.n_nodes):
                labels[i] = self.net.state[i] // 2
        return result

    cdef bint expand(self, i32 alpha) noexcept nogil:
        """Make the best move to one label, the smallest if several tie; say if it changed a node."""
        cdef Network* net = &self.net
        cdef Label* label = &self.labels[alpha]
        cdef Member* member
        cdef i32 k, i, arc, n_sources = 0
        cdef bint is_stale = False, has_moved = False
        self.move += 1
        for k in range(label.n_members):
            i = label.members[k].node
            if self.changed[i] > label.last_move and net.state[i] != 2 * alpha:
                is_stale = True
                break
        if not is_stale:
            return False

        for k in range(label.n_members):
            i = label.members[k].node
            net.state[i] |= net.state[i] != 2 * alpha
        update_gains(net, label, alpha, self.cost, self.changed)
        self.restore_flow(label)
        for k in range(label.n_members):
            i = label.members[k].node
            self.sources[n_sources] = i
            n_sources += net.excess[i] > 0

        cut(net, self.sources, n_sources)

        for k in range(label.n_members):
            member = &label.members[k]
            i = member.node
            net.state[i] &= ~1
            net.excess[i] = 0
            if net.links[i].parent != FREE:
                net.links[i].parent = FREE
                net.state[i], self.cost[i], self.changed[i] = 2 * alpha, member.cost, self.move
                for arc in range(net.first[i], net.first[i + 1]):
                    self.changed[net.head[arc]] = self.move
                has_moved = True
        self.store_flow(label, alpha)
        label.last_move = self.move - 1
        return has_moved

    cdef void restore_flow(self, Label* label) noexcept nogil:
        """Start from the label's last flow, cut down to what still fits."""
        cdef Network* net = &self.net
        cdef i32 k, i, j, arc
        cdef i64 amount, limit
        for k in range(label.n_flows):
            arc, i = label.flows[k].arc, label.flows[k].tail
            j = net.head[arc]
            limit = capacity(net, arc, i, j)
            amount = max(-limit, min(limit, label.flows[k].amount))
            push(net, arc, amount)
            net.excess[i] -= amount
            net.excess[j] += amount

    cdef void store_flow(self, Label* label, i32 alpha) noexcept nogil:
        """Take the flow off the network. It is kept if memory allows, which only affects speed."""
        cdef Network* net = &self.net
        cdef Flow* flows = NULL
        cdef i32 k, arc, i, n_flows = 0
        self.flow_budget += label.n_flows
        if 0 < net.n_used <= self.flow_budget:
            flows = <Flow*> realloc(label.flows, net.n_used * sizeof(Flow))
        if flows == NULL:
            free(label.flows)
        for k in range(net.n_used):
            arc = net.used[k]
            i = net.head[net.sister[arc]]
            if flows != NULL and net.state[i] != 2 * alpha != net.state[net.head[arc]]:
                flows[n_flows] = Flow(net.flow[arc], arc, i)
                n_flows += net.flow[arc] != 0
            net.flow[arc] = net.flow[net.sister[arc]] = net.is_used[arc] = 0
        label.flows, label.n_flows, net.n_used = flows, n_flows, 0
        self.flow_budget -= n_flows


cdef wide_void update_gains(
    Network* net, Label* label, i32 alpha, const i64* cost, const i32* changed
) noexcept nogil:
    """Set the excess of each movable node to its gain, recomputed if anything near it changed.

    An edge between movable nodes of different labels is paid unless both move. That is half its
    weight as a gain to each, and half as the capacity between them.
    """
    cdef const i32* state = net.state
    cdef const i32* head = net.head
    cdef const i64* half_weight = net.half_weight
    cdef Member* member
    cdef i32 k, i, own, other, share
    cdef Py_ssize_t arc
    cdef i64 gain
    for k in range(label.n_members):
        member = &label.members[k]
        i = member.node
        own = state[i]
        if not own & 1:
            continue
        if changed[i] > label.last_move:
            gain = cost[i] - member.cost
            for arc in range(net.first[i], net.first[i + 1]):
                other = state[head[arc]]
                share = 2 * ((other == 2 * alpha) - (other == own - 1)) + (other & (other != own))
                gain += share * half_weight[arc]
            member.gain = gain
        net.excess[i] = member.gain
