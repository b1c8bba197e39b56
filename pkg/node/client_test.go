package node_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"slipway/pkg/node"
	"slipway/pkg/node/archive"
	nt "slipway/pkg/node/nodetest"
	"slipway/pkg/tree"
)

func TestMain(m *testing.M) { nt.Main(m) }

func shell(script string, args ...string) node.Command {
	return node.Command{Argv: append([]string{"sh", "-c", script, "sh"}, args...)}
}

func facts(t *testing.T, client *node.Client) *node.Facts {
	t.Helper()
	f, err := client.Facts(t.Context(), node.Query{})
	nt.Must(t, err)
	return f
}

func TestReadingWritesNothing(t *testing.T) {
	host := nt.NewHost(t)
	reader, ctx, file := host.Client().Reader, t.Context(), host.Path("etc/file")
	nt.Write(t, file, "text")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	nt.Must(t, err)
	defer listener.Close()
	before, err := tree.Scan(host.Root)
	nt.Must(t, err)

	f, err := reader.Facts(ctx, node.Query{
		Disks: []string{host.Path("not/yet")}, Programs: []string{"sh", "no-such-program"}, Files: []string{file, host.Root, file + "/below"},
	})
	nt.Must(t, err)
	hostname, _ := os.Hostname()
	nt.Equal(t, "identity", []string{f.Hostname, f.Arch}, []string{hostname, cmp.Or(os.Getenv(nt.BinaryVariable+"_ARCH"), runtime.GOARCH)})
	nt.Equal(t, "user", f.User.UID, os.Getuid())
	nt.Equal(t, "skew", f.Skew, 0)
	nt.Equal(t, "files", f.Files, map[string]tree.Digest{file: tree.Sum([]byte("text")), host.Root: ""})
	nt.Equal(t, "programs", len(f.Programs), 1)
	nt.Equal(t, "port is listed", slices.Contains(f.ListeningPorts, listener.Addr().(*net.TCPAddr).Port), true)
	nt.Equal(t, "sizes are known", f.Memory > 0 && f.Disks[host.Path("not/yet")].Free > 0 && f.OS.ID != "", true)

	data, err := reader.ReadFile(ctx, file)
	nt.Must(t, err)
	nt.Equal(t, "content", string(data), "text")
	_, err = reader.ReadFile(ctx, file+"2")
	nt.Equal(t, "missing file", errors.Is(err, fs.ErrNotExist), true)
	_, err = reader.ReadFile(ctx, "/dev/zero")
	nt.Fails(t, err, "too large")
	gaps, err := reader.Missing(ctx, node.Placement{Dir: host.Path("dir"), Files: tree.Tree{tree.Inline("a", 0o644, data)}})
	nt.Must(t, err)
	nt.Equal(t, "gaps", len(gaps), 1)

	after, err := tree.Scan(host.Root)
	nt.Must(t, err)
	nt.Equal(t, "the host's files", after, before)
}

func TestRun(t *testing.T) {
	client := nt.NewHost(t).Client()
	command := shell(`cat; echo "$1 $V $PWD"; echo oops >&2; exit 3`, `'{"a":"b c"}'`)
	command.Env, command.Dir, command.Stdin = []string{"V=$(id)"}, "/usr", []byte("in ")
	var stdout, stderr bytes.Buffer
	err := client.Run(t.Context(), command, &stdout, &stderr)
	nt.Equal(t, "output", []string{stdout.String(), stderr.String()}, []string{`in '{"a":"b c"}' $(id) /usr` + "\n", "oops\n"})
	var exit *node.ExitError
	if !errors.As(err, &exit) || exit.Code != 3 || !strings.Contains(exit.Output, "oops") {
		t.Errorf("got %v", err)
	}
	nt.Fails(t, client.Run(t.Context(), node.Command{Argv: []string{"no-such-program"}}, nil, nil), "command not found")

	out, err := client.Output(t.Context(), shell(`head -c 5000000 /dev/zero`))
	nt.Must(t, err)
	nt.Equal(t, "long output", len(out), 5000000)
}

func TestRunDoesNotWaitForADaemon(t *testing.T) {
	client := nt.NewHost(t).Client()
	pid, err := client.Output(t.Context(), shell(`sleep 1000 & printf $!`))
	nt.Must(t, err)
	nt.Must(t, client.Run(t.Context(), shell(`kill "$1"`, string(pid)), nil, nil))
}

func TestCancellingKillsTheCommand(t *testing.T) {
	host := nt.NewHost(t)
	client, file := host.Client(), host.Path("started")
	ctx, cancel := context.WithCancel(t.Context())
	go func() { _ = client.AwaitFile(ctx, file); cancel() }()
	nt.Fails(t, client.Run(ctx, shell(`flock "$1.lock" sh -c 'touch "$0"; sleep 1000' "$1"`, file), nil, nil), "canceled")
	nt.Must(t, client.Run(t.Context(), shell(`flock -w 30 "$1.lock" true`, file), nil, nil))
}

func TestUnreachable(t *testing.T) {
	dials := 0
	_, err := node.NewClient(func(context.Context) (io.ReadWriteCloser, error) {
		dials++
		return nil, fs.ErrPermission
	}).Facts(t.Context(), node.Query{})
	nt.Equal(t, "first dial", errors.As(err, new(*node.UnreachableError)) && errors.Is(err, fs.ErrPermission) && dials == 1, true)

	host := nt.NewHost(t)
	client := host.Client(node.WithReconnectWindow(200 * time.Millisecond))
	facts(t, client)
	host.Down.Store(true)
	host.Cut()
	_, err = client.Facts(t.Context(), node.Query{})
	nt.Fails(t, err, "did not come back")
	host.Down.Store(false)
	facts(t, client)
}

func TestLock(t *testing.T) {
	t.Parallel()
	host := nt.NewHost(t)
	first, second := host.Client(node.WithStallTimeout(time.Second)), host.Client()
	nt.Must(t, first.Lock(t.Context(), "ana"))
	host.Stall()
	nt.Equal(t, "holder after a stall", facts(t, first).Lock.Name, "ana")
	var locked *node.LockedError
	if err := second.Lock(t.Context(), "bo"); !errors.As(err, &locked) || locked.Name != "ana" {
		t.Errorf("got %v", err)
	}

	host.Cut()
	nt.Must(t, second.Lock(t.Context(), "bo"))
	nt.Fails(t, first.Run(t.Context(), shell("true"), nil, nil), "locked by bo")
	nt.Must(t, second.Close())
	nt.Must(t, host.Client().Lock(t.Context(), "cy"))
}

func TestDialAndProbe(t *testing.T) {
	client, ctx := nt.NewHost(t).Client(), t.Context()
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	nt.Must(t, err)
	defer echo.Close()
	go func() {
		if conn, err := echo.Accept(); err == nil {
			_, _ = io.CopyN(conn, conn, 4)
			_ = conn.Close()
		}
	}()
	conn, err := client.Dial(ctx, echo.Addr().String())
	nt.Must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "ping")
	nt.Must(t, err)
	answer, err := io.ReadAll(conn)
	nt.Must(t, err)
	nt.Equal(t, "echo", string(answer), "ping")

	addresses, err := client.Listen(ctx, "127.0.0.1:0")
	nt.Must(t, err)
	nt.Must(t, client.AwaitTCP(ctx, addresses[0]))
	for _, want := range []int{0, 1} {
		failures, err := client.Probe(ctx, addresses...)
		nt.Must(t, err)
		nt.Equal(t, "failed probes", len(failures), want)
		nt.Must(t, client.Unlisten(ctx))
	}
	_, err = client.Dial(ctx, addresses[0])
	nt.Fails(t, err, "refused")
}

func TestCopy(t *testing.T) {
	host, local := nt.NewHost(t), t.TempDir()
	client := host.Client()
	nt.Write(t, local+"/from/sub/big", strings.Repeat("x", 5<<20))
	nt.Must(t, os.Symlink("sub/big", local+"/from/link"))
	pack := func(w io.Writer) error { return archive.Pack(w, local+"/from") }
	nt.Must(t, client.CopyIn(t.Context(), host.Path("to"), pack))
	nt.Must(t, client.CopyIn(t.Context(), host.Path("to"), pack))
	nt.Fails(t, client.CopyIn(t.Context(), host.Path("to/sub/big/below"), pack), "not a directory")
	nt.Fails(t, client.CopyIn(t.Context(), host.Path("to"), func(w io.Writer) error { return archive.Pack(w, local+"/none") }), "no such file")

	var packed bytes.Buffer
	nt.Must(t, client.CopyOut(t.Context(), host.Path("to/from"), &packed))
	nt.Must(t, archive.Unpack(&packed, local+"/back"))
	want, err := tree.Scan(local + "/from")
	nt.Must(t, err)
	got, err := tree.Scan(local + "/back")
	nt.Must(t, err)
	nt.Equal(t, "tree", got.Digest(), want.Digest())

	packed.Reset()
	nt.Must(t, client.StreamFile(t.Context(), host.Path("to/link"), &packed))
	nt.Equal(t, "streamed", packed.Len(), 5<<20)
}
