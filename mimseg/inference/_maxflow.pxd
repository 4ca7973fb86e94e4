from .._types cimport i32, i64, u8

cdef enum:  # values of `Link.parent` that are not arcs
    FREE = -1
    ROOT = -2
    ORPHAN = -3

cdef struct Link:  # a node's place in the search forest
    i32 parent  # the arc from the node to its parent
    i32 next_active  # -1 outside the queue
    i32 depth
    i32 checked  # when `depth` was last known to lead to a root

cdef struct Network:
    const i32* first
    const i32* head
    const i32* sister
    const i64* half_weight  # per arc
    i64* flow  # per arc; the sister holds its negative
    u8* is_used  # per arc: whether it is in `used`
    i32* used  # one arc of each pair that has carried flow
    i32* state  # per node: twice its label, plus 1 if it may move
    i64* excess  # per node: above 0 at a source, below 0 at a sink, 0 if it may not move
    Link* links
    i32* orphans
    i32* freed
    i32 n_used, n_orphans, first_active, last_active, clock


cdef inline i64 capacity(const Network* net, i32 arc, i32 i, i32 j) noexcept nogil:
    """The cost of moving one of two movable nodes alone, the same in both directions."""
    return net.half_weight[arc] << (net.state[i] == net.state[j])


cdef inline void push(Network* net, i32 arc, i64 amount) noexcept nogil:
    cdef i32 lower = min(arc, net.sister[arc])
    if not net.is_used[lower]:
        net.is_used[lower] = True
        net.used[net.n_used] = lower
        net.n_used += 1
    net.flow[arc] += amount
    net.flow[net.sister[arc]] = -net.flow[arc]


cdef void cut(Network* net, const i32* sources, i32 n_sources) noexcept nogil
