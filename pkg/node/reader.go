package node

import (
	"context"
	"io"
	"io/fs"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"slipway/pkg/node/wire"
	"slipway/pkg/tree"
)

// Reader is the part of a Client that cannot change its host.
type Reader struct{ link *link }

// Sent is how many bytes have gone to the host.
func (r *Reader) Sent() int64 { return r.link.sent.Load() }

// Close ends the connection, which frees the lock. Jobs go on.
func (r *Reader) Close() error {
	r.link.close()
	return nil
}

// Facts describes the host.
func (r *Reader) Facts(ctx context.Context, query Query) (*Facts, error) {
	return repeat(ctx, r.link, func(session *yamux.Session) (*Facts, error) {
		asked := time.Now()
		facts, err := attempt(ctx, session, OpFacts, query, streams{})
		if err != nil {
			return nil, err
		}
		facts.Skew = min(facts.Clock.Sub(asked), 0) + max(time.Until(facts.Clock), 0)
		return &facts, nil
	})
}

// Runtime finds the container runtime that is running.
func (r *Reader) Runtime(ctx context.Context) (Runtime, error) {
	return call(ctx, r.link, OpRuntime, None{})
}

// ReadFiles returns the content of those paths that exist. It is for small files: see StreamFile.
func (r *Reader) ReadFiles(ctx context.Context, paths ...string) (map[string][]byte, error) {
	return call(ctx, r.link, OpReadFiles, paths)
}

// ReadFile returns a small file's content, or an error that wraps fs.ErrNotExist.
func (r *Reader) ReadFile(ctx context.Context, path string) ([]byte, error) {
	files, err := r.ReadFiles(ctx, path)
	data, found := files[path]
	if err == nil && !found {
		err = &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	}
	return data, err
}

// StreamFile writes a file of any size to w. It is not repeated.
func (r *Reader) StreamFile(ctx context.Context, path string, w io.Writer) error {
	return once(ctx, r.link, OpStream, path, streams{data: w})
}

// Drift lists the files placed in dir that have since been changed or removed.
func (r *Reader) Drift(ctx context.Context, dir string) ([]string, error) {
	return call(ctx, r.link, OpDrift, dir)
}

// Manifest is the tree that was placed in dir, without content. It is empty if there is none.
func (r *Reader) Manifest(ctx context.Context, dir string) (tree.Tree, error) {
	return call(ctx, r.link, OpManifest, dir)
}

// Missing lists the content that the host lacks for a placement.
func (r *Reader) Missing(ctx context.Context, placement Placement) ([]Gap, error) {
	return call(ctx, r.link, OpMissing, placement)
}

// Dial connects from the host to a TCP address. The connection does not outlive the host's.
func (r *Reader) Dial(ctx context.Context, address string) (net.Conn, error) {
	return repeat(ctx, r.link, func(session *yamux.Session) (net.Conn, error) {
		conn, err := openCall(session)
		if err != nil {
			return nil, err
		}
		if _, err := exchange(ctx, conn, OpDial, address, streams{}); err != nil {
			wire.Abort(conn)
			return nil, err
		}
		return tunnel{conn.Conn}, nil
	})
}

// tunnel closes in both directions, as a TCP connection does.
type tunnel struct{ net.Conn }

func (t tunnel) Close() error {
	wire.Abort(t.Conn)
	return nil
}

// Listen opens TCP listeners for other hosts to Probe, until Unlisten or the end of the connection.
// It returns their addresses, in which port 0 is filled in. One that is already in use serves as it is.
func (r *Reader) Listen(ctx context.Context, addresses ...string) ([]string, error) {
	return call(ctx, r.link, OpListen, addresses)
}

// Unlisten closes what Listen opened.
func (r *Reader) Unlisten(ctx context.Context) error { return do(ctx, r.link, OpUnlisten, None{}) }

// Probe connects to all the TCP addresses at once, and returns the reason for each that failed.
func (r *Reader) Probe(ctx context.Context, addresses ...string) (map[string]string, error) {
	return call(ctx, r.link, OpProbe, addresses)
}

// AwaitTCP waits, as long as ctx allows, until the host can connect to address.
func (r *Reader) AwaitTCP(ctx context.Context, address string) error {
	return do(ctx, r.link, OpAwaitTCP, address)
}

// AwaitFile waits, as long as ctx allows, until path exists.
func (r *Reader) AwaitFile(ctx context.Context, path string) error {
	return do(ctx, r.link, OpAwaitFile, path)
}
