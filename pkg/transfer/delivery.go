package transfer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"slipway/pkg/node"
	"slipway/pkg/tree"
)

const (
	// lanes is how many streams one source feeds, which lets both ends use more than one core.
	lanes = 2
	// stallTimeout catches a host whose disk hangs; a silent connection is noticed sooner, by the client.
	stallTimeout = 2 * time.Minute
)

var errPeer = errors.New("relaying failed")

// delivery is one Send.
type delivery struct {
	*Sender
	host    *node.Client
	options Options
	content map[tree.Digest]tree.File
	arrival *arrival

	counting    sync.Mutex
	done, total int64
	report      Progress
}

func (d *delivery) advance(n int64) {
	d.counting.Lock()
	defer d.counting.Unlock()
	d.done += n
	if d.report != nil {
		d.report(d.done, d.total)
	}
}

// bring fills each gap from the best source.
func (d *delivery) bring(ctx context.Context, gaps []node.Gap) error {
	if len(gaps) == 0 {
		return nil
	}
	address, err := d.serve(ctx)
	if err != nil {
		return err
	}
	if d.arrival == nil {
		if err := d.turns.await(ctx, d.options.Priority); err != nil {
			return err
		}
		d.arrival = d.routes.join(d.host, address, gaps)
	}
	d.total = max(d.total, size(gaps))
	d.advance(d.total - size(gaps) - d.done)

	var streams errgroup.Group
	for source, gaps := range d.routes.sources(d.arrival, gaps) {
		for _, lane := range spread(gaps) {
			streams.Go(func() error { return d.fetch(ctx, source, lane) })
		}
	}
	return streams.Wait()
}

// serve starts the host's relay. A host that cannot listen is simply nobody's source.
func (d *delivery) serve(ctx context.Context) (string, error) {
	if d.options.RelayIP == "" {
		return "", nil
	}
	identity, err := d.identity()
	if err != nil {
		return "", err
	}
	address, err := d.host.ServeRelay(ctx, node.RelayListener{RelayIdentity: identity, IP: d.options.RelayIP})
	if errors.As(err, new(*node.Error)) {
		return "", nil
	}
	return address, err
}

// spread deals gaps into lanes of about equal size, in the same order for every host.
func spread(gaps []node.Gap) [][]node.Gap {
	slices.SortFunc(gaps, func(a, b node.Gap) int {
		return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Digest, b.Digest))
	})
	dealt := make([][]node.Gap, min(lanes, len(gaps)))
	loads := make([]int64, len(dealt))
	for _, gap := range gaps {
		lightest := slices.Index(loads, slices.Min(loads))
		dealt[lightest] = append(dealt[lightest], gap)
		loads[lightest] += gap.Size + 1
	}
	return dealt
}

func (d *delivery) fetch(ctx context.Context, source *arrival, gaps []node.Gap) error {
	switch {
	case source == nil:
		return d.upload(ctx, gaps)
	case source.host == d.host: // another folder needs the same blobs
		select {
		case <-source.ended:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	identity, err := d.identity()
	if err != nil {
		return err
	}
	pulling, stored, stop := d.watch(ctx)
	defer stop()
	defer context.AfterFunc(source.failed, stop)()
	err = d.host.Pull(pulling, node.Pull{RelayIdentity: identity, Address: source.address, Gaps: gaps}, stored)
	if err == nil || ctx.Err() != nil || errors.As(err, new(*node.UnreachableError)) {
		return err
	}
	d.routes.shun(d.host, source)
	return fmt.Errorf("%w: %w", errPeer, err)
}

func (d *delivery) upload(ctx context.Context, gaps []node.Gap) error {
	for _, slots := range []chan struct{}{d.arrival.uploads, d.uploads} {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	ctx, stored, stop := d.watch(ctx)
	defer stop()
	return d.host.Upload(ctx, gaps, func(w io.Writer) error {
		batch := bufio.NewWriterSize(w, 128<<10)
		for _, gap := range gaps {
			if err := d.packer.write(batch, d.content[gap.Digest], gap.Offset, stored); err != nil {
				return err
			}
		}
		return batch.Flush()
	})
}

// watch returns a context that ends unless stored keeps being called.
func (d *delivery) watch(parent context.Context) (ctx context.Context, stored func(int64), stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	stall := time.AfterFunc(stallTimeout, func() {
		cancel(fmt.Errorf("nothing was stored for %s: check the host's disk, and run the same command again", stallTimeout))
	})
	stored = func(n int64) {
		stall.Reset(stallTimeout)
		d.advance(n)
	}
	return ctx, stored, func() { stall.Stop(); cancel(nil) }
}
