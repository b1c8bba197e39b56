// Package transfer places trees of files on hosts. Only missing content travels, compressed, and hosts
// pass it on to each other, so that the operator sends about one copy.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"slipway/pkg/node"
	"slipway/pkg/node/relay"
	"slipway/pkg/node/wire"
	"slipway/pkg/tree"
)

// Options adjust one Send.
type Options struct {
	// RelayIP is where other hosts reach this one. Without it the host passes nothing on.
	RelayIP string
	// Priority holds a Send back while one with a higher priority is under way.
	Priority int
	// Mode is that of the folder itself, if Slipway makes it. It is 0700 unless set.
	Mode fs.FileMode
}

// Progress is told how many of the missing bytes, before compression, have arrived.
type Progress func(done, total int64)

// Missing is the size, before compression, of what Send would have to bring to the host. It changes nothing.
func Missing(ctx context.Context, host *node.Reader, dir string, files tree.Tree) (int64, error) {
	gaps, err := host.Missing(ctx, node.Placement{Dir: dir, Files: files})
	return size(gaps), err
}

func size(gaps []node.Gap) (total int64) {
	for _, gap := range gaps {
		total += gap.Size - gap.Offset
	}
	return total
}

// maxFruitlessRounds is how often a Send starts over without having brought anything.
const maxFruitlessRounds = 6

// Sender sends the files of one run. Its hosts relay to each other, and to nobody else.
type Sender struct {
	packer   *packer
	routes   *routes
	turns    *turns
	identity func() (node.RelayIdentity, error)
	// uploads bounds the operator's memory when many hosts cannot reach each other.
	uploads chan struct{}
}

// New makes a sender that keeps compressed content in cacheDir.
func New(cacheDir string) *Sender {
	return &Sender{
		packer: newPacker(cacheDir), routes: newRoutes(), turns: newTurns(),
		identity: sync.OnceValues(relay.NewIdentity), uploads: make(chan struct{}, 16),
	}
}

// Send makes dir on the host equal to files. It may be called for many hosts and folders at once.
// Progress may be nil.
func (s *Sender) Send(ctx context.Context, host *node.Client, dir string, files tree.Tree, options Options, progress Progress) error {
	defer s.turns.enter(options.Priority)()
	placement := node.Placement{Dir: dir, Files: files, Mode: cmp.Or(options.Mode, 0o700), Inline: map[tree.Digest][]byte{}}
	d := &delivery{Sender: s, host: host, options: options, content: map[tree.Digest]tree.File{}, report: progress}
	for _, f := range files {
		if f.Mode.IsRegular() && d.content[f.Digest].Source == "" {
			d.content[f.Digest] = f
		}
	}
	err := d.run(ctx, placement)
	if d.arrival != nil {
		d.arrival.finish(err)
	}
	if err != nil {
		return fmt.Errorf("sending %s: %w", dir, err)
	}
	return nil
}

// run alternates between asking what is missing and bringing it, so every fault is resumed in the same way.
func (d *delivery) run(ctx context.Context, placement node.Placement) error {
	var setback error
	for fruitless, least := 0, int64(-1); fruitless < maxFruitlessRounds; fruitless++ {
		gaps, err := d.host.Place(ctx, placement)
		if err != nil || len(gaps) == 0 {
			return err
		}
		var blobs []node.Gap
		for _, gap := range gaps {
			if f := d.content[gap.Digest]; f.Source == "" {
				placement.Inline[gap.Digest] = f.Data
			} else {
				blobs = append(blobs, gap)
			}
		}
		if left := size(gaps); least < 0 || left < least {
			fruitless, least = 0, left
		}
		setback = d.bring(ctx, blobs)
		if err := d.judge(setback); err != nil {
			return err
		}
	}
	return cmp.Or(setback, errors.New("the host does not keep the files that it is sent"))
}

// judge returns nil if another round may help.
func (d *delivery) judge(err error) error {
	var corrupt *node.CorruptError
	switch {
	case err == nil, errors.Is(err, errPeer), errors.Is(err, wire.ErrLost):
		return nil
	case errors.As(err, &corrupt):
		file := d.content[corrupt.Digest]
		if err := d.packer.forget(file); err != nil {
			return err
		}
		if digest, sumErr := tree.SumFile(file.Source); sumErr != nil || digest != file.Digest {
			return fmt.Errorf("%s changed while it was being sent: run the command again", file.Source)
		}
		return nil // the cache was damaged
	}
	return err
}
