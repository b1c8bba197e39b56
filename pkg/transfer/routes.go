package transfer

import (
	"context"
	"slices"
	"sync"

	"slipway/pkg/node"
	"slipway/pkg/tree"
)

const (
	// maxShunned is how many peers may fail a host before it gets everything from the operator.
	maxShunned = 2
	// uploadsPerHost bounds the helper's memory.
	uploadsPerHost = 4
)

// routes chains the hosts that need a blob in the order in which they asked for it. The first gets it
// from the operator and each other from the one before, chunk by chunk, so every link carries one copy
// and all of them work at once. Nobody waits for a later arrival, so there can be no deadlock.
type routes struct {
	mu     sync.Mutex
	chains map[tree.Digest][]*arrival
	hosts  map[*node.Client]*peer
	count  int
}

// peer is what is known of a host across its deliveries.
type peer struct {
	host    *node.Client
	uploads chan struct{}
	shunned map[*peer]bool
}

// arrival is a delivery's place in the chains.
type arrival struct {
	*peer
	order   int
	address string
	// awaited are this host's earlier deliveries, whose blobs have been counted.
	awaited map[*arrival]bool
	ended   chan struct{}
	failed  context.Context
	fail    context.CancelFunc
}

func newRoutes() *routes {
	return &routes{chains: map[tree.Digest][]*arrival{}, hosts: map[*node.Client]*peer{}}
}

func (r *routes) join(host *node.Client, address string, gaps []node.Gap) *arrival {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hosts[host] == nil {
		r.hosts[host] = &peer{host: host, uploads: make(chan struct{}, uploadsPerHost), shunned: map[*peer]bool{}}
	}
	r.count++
	a := &arrival{peer: r.hosts[host], order: r.count, address: address, awaited: map[*arrival]bool{}, ended: make(chan struct{})}
	a.failed, a.fail = context.WithCancel(context.Background())
	for _, gap := range gaps {
		r.chains[gap.Digest] = append(r.chains[gap.Digest], a)
	}
	return a
}

func (a *arrival) finish(err error) {
	if err != nil {
		a.fail()
	}
	close(a.ended)
}

// sources groups gaps by where they should come from; nil is the operator.
func (r *routes) sources(to *arrival, gaps []node.Gap) map[*arrival][]node.Gap {
	r.mu.Lock()
	defer r.mu.Unlock()
	grouped := map[*arrival][]node.Gap{}
	for _, gap := range gaps {
		source := to.pick(r.chains[gap.Digest])
		grouped[source] = append(grouped[source], gap)
	}
	for source := range grouped {
		to.awaited[source] = true
	}
	return grouped
}

func (a *arrival) pick(chain []*arrival) (source *arrival) {
	for _, earlier := range slices.Backward(chain) {
		switch {
		case earlier.order >= a.order:
		case earlier.peer == a.peer:
			if !a.awaited[earlier] {
				return earlier
			}
		case source == nil && earlier.address != "" && len(a.shunned) < maxShunned && !a.shunned[earlier.peer] && earlier.failed.Err() == nil:
			source = earlier
		}
	}
	return source
}

func (r *routes) shun(host *node.Client, source *arrival) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hosts[host].shunned[source.peer] = true
}
