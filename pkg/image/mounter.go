package image

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"go.podman.io/storage/pkg/unshare"

	"slipway/pkg/contract"
)

// Mounter is what commands that change a cluster need of the store.
type Mounter interface {
	Mount(ctx context.Context, ref, arch string) (*contract.Image, error)
	Load(ctx context.Context, path string) ([]string, error)
	Prune(ctx context.Context, keep []string) ([]Removed, error)
	Close() error
}

// OpenMounter opens the store without moving this process into a user namespace, where sudo
// would fail, ~ would be root's and ssh would distrust its own files. For a user who is not
// root, a child process holds the mounts, and their files are read through /proc.
func OpenMounter(options Options) (Mounter, error) {
	if !canMount() {
		return startMounter(options)
	}
	store, err := Open(options)
	if err != nil {
		return nil, err
	}
	return store, nil
}

const mounterProcess = "slipway-mounter"

// mounterRequest has one field set.
type mounterRequest struct {
	Open  *Options
	Mount *struct{ Ref, Arch string }
	Load  *struct{ Path string }
	Prune *struct{ Keep []string }
}

// mounterReply is either a piece of progress, or the answer to a request.
type mounterReply struct {
	Progress []byte
	Error    string
	Image    *contract.Image
	Names    []string
	Removed  []Removed
}

type childMounter struct {
	process  *unshare.Cmd
	requests *os.File
	replies  *os.File
	progress io.Writer

	mu      sync.Mutex
	encoder *gob.Encoder
	decoder *gob.Decoder
}

func startMounter(options Options) (Mounter, error) {
	childIn, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	replies, childOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, childIn.Close(), requests.Close())
	}
	process, err := startInNamespace([]string{mounterProcess}, childIn, childOut, 0)
	if err = errors.Join(err, childIn.Close(), childOut.Close()); err != nil {
		return nil, errors.Join(err, requests.Close(), replies.Close())
	}
	c := &childMounter{
		process: process, requests: requests, replies: replies, progress: cmp.Or(options.Progress, io.Discard),
		encoder: gob.NewEncoder(requests), decoder: gob.NewDecoder(replies),
	}
	options.Progress = nil
	if _, err := c.call(context.Background(), mounterRequest{Open: &options}); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *childMounter) call(ctx context.Context, request mounterRequest) (mounterReply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer context.AfterFunc(ctx, func() { _ = c.process.Process.Signal(syscall.SIGUSR1) })()
	err := c.encoder.Encode(request)
	for err == nil {
		var reply mounterReply
		switch err = c.decoder.Decode(&reply); {
		case err != nil:
		case reply.Progress != nil:
			_, _ = c.progress.Write(reply.Progress)
		case reply.Error != "":
			return reply, cmp.Or(ctx.Err(), errors.New(reply.Error))
		default:
			return reply, nil
		}
	}
	return mounterReply{}, fmt.Errorf("the process that holds the image store ended: %w", err)
}

func (c *childMounter) Mount(ctx context.Context, ref, arch string) (*contract.Image, error) {
	reply, err := c.call(ctx, mounterRequest{Mount: &struct{ Ref, Arch string }{ref, arch}})
	if err != nil {
		return nil, err
	}
	for i, f := range reply.Image.Files {
		if f.Source != "" {
			reply.Image.Files[i].Source = fmt.Sprintf("/proc/%d/root%s", c.process.Process.Pid, f.Source)
		}
	}
	return reply.Image, nil
}

func (c *childMounter) Load(ctx context.Context, path string) ([]string, error) {
	reply, err := c.call(ctx, mounterRequest{Load: &struct{ Path string }{path}})
	return reply.Names, err
}

func (c *childMounter) Prune(ctx context.Context, keep []string) ([]Removed, error) {
	reply, err := c.call(ctx, mounterRequest{Prune: &struct{ Keep []string }{keep}})
	return reply.Removed, err
}

func (c *childMounter) Close() error {
	return errors.Join(c.requests.Close(), c.process.Wait(), c.replies.Close())
}

// replyWriter sends replies, and what is written to it as progress.
type replyWriter struct {
	mu      sync.Mutex
	encoder *gob.Encoder
}

func (w *replyWriter) send(reply mounterReply) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.encoder.Encode(reply)
}

func (w *replyWriter) Write(text []byte) (int, error) {
	if len(text) == 0 {
		return 0, nil
	}
	return len(text), w.send(mounterReply{Progress: text})
}

// serveMounter answers requests until the parent closes them or dies. Ctrl-C is the parent's to
// handle, which may still need the files; it cancels a request with SIGUSR1.
func serveMounter(in io.Reader, out io.Writer) (err error) {
	signal.Ignore(syscall.SIGINT, syscall.SIGPIPE)
	decoder, replies := gob.NewDecoder(in), &replyWriter{encoder: gob.NewEncoder(out)}
	var store *Store
	defer func() {
		if store != nil {
			err = errors.Join(err, store.Close())
		}
	}()
	for {
		var request mounterRequest
		if decoder.Decode(&request) != nil {
			return nil
		}
		var reply mounterReply
		var failure error
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGUSR1)
		switch {
		case request.Open != nil:
			request.Open.Progress = replies
			store, failure = Open(*request.Open)
		case request.Mount != nil:
			reply.Image, failure = store.Mount(ctx, request.Mount.Ref, request.Mount.Arch)
		case request.Load != nil:
			reply.Names, failure = store.Load(ctx, request.Load.Path)
		case request.Prune != nil:
			reply.Removed, failure = store.Prune(ctx, request.Prune.Keep)
		}
		stop()
		if failure != nil {
			reply.Error = failure.Error()
		}
		if err := replies.send(reply); err != nil {
			return err
		}
	}
}
