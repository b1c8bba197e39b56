package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"slipway/pkg/act"
	"slipway/pkg/clusterfile"
	"slipway/pkg/graph"
	"slipway/pkg/state"
	"slipway/pkg/transfer"
)

const (
	ownCopy = "this machine"
	// saveTimeout bounds the last save, which is made even after Ctrl-C.
	saveTimeout = 10 * time.Second
)

// Run carries a plan out. The report is of all its steps, also when some have failed.
func (s *Session) Run(ctx context.Context, p *Prepared) (graph.Report, error) {
	if s.Holder == "" {
		return nil, errors.New("a session that only looks cannot run a plan")
	}
	in := p.Input
	if seed := in.State.Seed; seed != nil && len(in.Spec.Hosts) > 0 {
		if err := s.fetchSeed(ctx, in, *seed); err != nil {
			return nil, err
		}
	}
	keeper, err := s.keep(ctx, p)
	if err != nil {
		return nil, err
	}
	actor := &act.Actor{
		Fleet: s.Fleet, Sender: transfer.New(s.Home.Cache("packed")), Keeper: keeper, Local: s.local, Reporter: s.Reporter,
		Secrets: in.State.Secrets, Masters: p.Masters, Token: in.Token, Patience: s.Patience,
	}
	report, err := graph.Run(ctx, p.Graph(), func(ctx context.Context, i int) error {
		step := p.Steps[i]
		if err := actor.Do(ctx, step); err != nil {
			return err
		}
		if step.Record != nil {
			keeper.Update(step.Record)
		}
		if step.Durable {
			return keeper.Sync(ctx, ownCopy)
		}
		return nil
	}, s.Reporter)
	if err != nil {
		return nil, err
	}
	return report, errors.Join(outcome(ctx, p, report), s.settle(ctx, p, keeper, report))
}

// keep starts saving the state, here and on the masters that are the cluster's already.
func (s *Session) keep(ctx context.Context, p *Prepared) (*state.Keeper, error) {
	// The plan's steps may point into the state that it was made from.
	current, err := p.Input.State.Clone()
	if err != nil {
		return nil, err
	}
	if current.Spec.Name == "" {
		current.Spec.Name = s.Name
	}
	keeper := state.NewKeeper(context.WithoutCancel(ctx), current, s.saved)
	if p.draft.strays {
		return keeper, nil
	}
	serial := func(found *state.State) int64 {
		if found == nil || found.UID != current.UID {
			return -1
		}
		return found.Serial
	}
	if s.own != nil && s.own.UID != current.UID {
		// It holds another cluster's keys, which may be the only copy.
		if err := os.Rename(s.local.Path(), s.local.Path()+"."+s.own.UID); err != nil {
			return nil, err
		}
	}
	keeper.Attach(ownCopy, state.Copy{Serial: serial(s.own), Private: true, Write: s.local.Write})
	for address, host := range p.Input.Hosts {
		if host.Facts != nil && host.Facts.Claim != nil && host.Facts.Claim.UID == current.UID && host.Facts.Claim.Role == clusterfile.RoleMaster {
			keeper.Attach(address, act.MasterCopy(s.Fleet.Client(address), serial(s.visits[address].copy)))
		}
	}
	return keeper, nil
}

// settle makes the last save. Once a reset has succeeded there is nothing left to keep.
func (s *Session) settle(ctx context.Context, p *Prepared, keeper *state.Keeper, report graph.Report) error {
	if p.draft.strays {
		return nil
	}
	if len(p.Input.Spec.Hosts) == 0 && len(report.With(graph.Done)) == len(report) {
		keeper.Detach(ownCopy)
		return os.RemoveAll(string(s.local))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	if err := keeper.Sync(ctx, ownCopy); err != nil {
		return err
	}
	if err := keeper.Sync(ctx); err != nil {
		s.Reporter.Note(err.Error() + "; the next run brings that copy up to date")
	}
	var err error
	keeper.Read(func(current *state.State) { err = s.local.DropSnapshots(current) })
	return err
}

// outcome names each step that failed, with its host.
func outcome(ctx context.Context, p *Prepared, report graph.Report) error {
	if ctx.Err() != nil {
		return errors.New("interrupted: run the same command again to finish")
	}
	var errs []error
	told := map[string]bool{}
	for _, result := range report.With(graph.Failed) {
		// A host that is lost fails all its steps in the same way.
		if key := result.Host + result.Err.Error(); !told[key] {
			told[key] = true
			errs = append(errs, fmt.Errorf("%s: %w", strings.TrimPrefix(result.Host+": "+result.Title, ": "), result.Err))
		}
	}
	if len(p.Unreached) > 0 {
		errs = append(errs, fmt.Errorf("%s could not be reached, and was not checked", strings.Join(p.Unreached, ", ")))
	}
	if errs != nil {
		errs = append(errs, errors.New("once that is mended, run the same command again: it goes on from here"))
	}
	return errors.Join(errs...)
}
