package node

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/hashicorp/yamux"

	"slipway/pkg/node/wire"
)

// Callback answers a job's use of sealos or slipway, and returns the exit status. Argv[0] is that name.
// It comes from the host: allow only what a job should be able to do.
type Callback func(ctx context.Context, argv []string, cwd string, stdout, stderr io.Writer) int

// CallbackRequest is one use of sealos or slipway by a job.
type CallbackRequest struct {
	Argv []string `json:"argv"`
	Dir  string   `json:"dir"`
}

// SetCallback registers the handler for jobs with Job.Callback.
func (c *Client) SetCallback(callback Callback) { c.link.callback.Store(&callback) }

// CallBack is the job's end of a callback, over conn to the operator.
func CallBack(ctx context.Context, conn net.Conn, request CallbackRequest, stdout, stderr io.Writer) (int, error) {
	return exchange(ctx, wire.NewConn(conn), OpCallback, request, streams{stdout: stdout, stderr: stderr})
}

func (l *link) serveCallbacks(session *yamux.Session) {
	mux := Mux{}
	Handle(mux, OpCallback, func(ctx context.Context, conn *wire.Conn, request CallbackRequest) (int, error) {
		callback := l.callback.Load()
		if callback == nil || len(request.Argv) == 0 {
			return 0, errors.New("the operator is not taking commands from this host")
		}
		return (*callback)(ctx, request.Argv, request.Dir, conn.Writer(wire.Stdout), conn.Writer(wire.Stderr)), nil
	})
	mux.Serve(l.life, session)
}
