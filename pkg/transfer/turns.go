package transfer

import (
	"context"
	"sync"
)

// turns lets sends with a higher priority go first.
type turns struct {
	mu     sync.Mutex
	active map[chan struct{}]int
}

func newTurns() *turns { return &turns{active: map[chan struct{}]int{}} }

func (t *turns) enter(priority int) (leave func()) {
	left := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active[left] = priority
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.active, left)
		close(left)
	}
}

func (t *turns) await(ctx context.Context, priority int) error {
	for left := t.ahead(priority); left != nil; left = t.ahead(priority) {
		select {
		case <-left:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (t *turns) ahead(priority int) chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	for left, other := range t.active {
		if other > priority {
			return left
		}
	}
	return nil
}
