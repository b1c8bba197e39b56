package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// Copy is one place where the state is kept.
type Copy struct {
	// Serial is that of what it holds now.
	Serial int64
	// Private says that it may hold SSH secrets.
	Private bool
	Write   func(context.Context, []byte) error
}

// Keeper holds the state during a run, and saves it in the background. A slow copy holds up no other,
// and skips the saves that it has missed.
type Keeper struct {
	ctx context.Context

	mu      sync.Mutex
	state   *State
	encoded []byte
	dirty   bool
	copies  map[string]*keptCopy
}

type keptCopy struct {
	Copy
	// writing is held while the copy is being written.
	writing chan struct{}
	queued  bool
}

// NewKeeper takes over a state. Saved is how it was encoded when it had its present Serial.
func NewKeeper(ctx context.Context, s *State, saved []byte) *Keeper {
	return &Keeper{ctx: ctx, state: s, encoded: saved, dirty: true, copies: map[string]*keptCopy{}}
}

// Attach adds a copy, which is written with the next change or Sync.
func (k *Keeper) Attach(name string, c Copy) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.copies[name] = &keptCopy{Copy: c, writing: make(chan struct{}, 1)}
}

// Detach stops writing a copy, and waits for a write that is under way.
func (k *Keeper) Detach(name string) {
	k.mu.Lock()
	c := k.copies[name]
	delete(k.copies, name)
	k.mu.Unlock()
	if c != nil {
		c.writing <- struct{}{}
		<-c.writing
	}
}

// Read lets look see the state, of which it must keep nothing.
func (k *Keeper) Read(look func(*State)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	look(k.state)
}

// Update changes the state, and starts to save it.
func (k *Keeper) Update(change func(*State)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change(k.state)
	k.dirty = true
	for name, c := range k.copies {
		if !c.queued {
			c.queued = true
			go k.Sync(k.ctx, name) //nolint:errcheck // the next Sync tries again, and reports it
		}
	}
}

// Sync returns once the named copies, or all if none is named, hold the present state.
func (k *Keeper) Sync(ctx context.Context, names ...string) error {
	k.mu.Lock()
	copies := maps.Clone(k.copies)
	k.mu.Unlock()
	if names == nil {
		names = slices.Sorted(maps.Keys(copies))
	}
	errs := make([]error, len(names))
	var writers sync.WaitGroup
	for i, name := range names {
		if c := copies[name]; c != nil {
			writers.Go(func() {
				if err := k.write(ctx, name, c); err != nil {
					errs[i] = fmt.Errorf("saving the cluster's state on %s: %w", name, err)
				}
			})
		}
	}
	writers.Wait()
	return errors.Join(errs...)
}

func (k *Keeper) write(ctx context.Context, name string, c *keptCopy) error {
	select {
	case c.writing <- struct{}{}:
		defer func() { <-c.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	data, serial, err := k.pending(name, c)
	if err != nil || data == nil {
		return err
	}
	if err = c.Write(ctx, data); err == nil {
		c.Serial = serial
	}
	return err
}

// pending returns what a copy should hold, or nothing if it does.
func (k *Keeper) pending(name string, c *keptCopy) (data []byte, serial int64, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	c.queued = false
	if k.dirty {
		if data, err = k.state.Encode(); err == nil && !bytes.Equal(data, k.encoded) {
			k.state.Serial++
			k.encoded, err = k.state.Encode()
		}
		k.dirty = err != nil
	}
	switch {
	case err != nil || k.copies[name] != c || c.Serial == k.state.Serial:
		return nil, 0, err
	case c.Private:
		return k.encoded, k.state.Serial, nil
	}
	data, err = k.state.WithoutLogins().Encode()
	return data, k.state.Serial, err
}
