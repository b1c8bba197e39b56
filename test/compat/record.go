package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

// recording is what a script would have done.
type recording struct {
	mutex   sync.Mutex
	calls   [][]string
	written map[string]string
}

// record runs a script in a shell where every program is a stand-in that
// succeeds, and where no file exists and none is really written.
func record(ctx context.Context, script string, env map[string]string, args ...string) (*recording, error) {
	r := &recording{written: map[string]string{}}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return r, err
	}
	pairs := []string{"HOME=/root"}
	for name, value := range env {
		pairs = append(pairs, name+"="+value)
	}
	runner, err := interp.New(
		interp.Env(expand.ListEnviron(pairs...)), interp.Dir("/"), interp.Params(append([]string{"--"}, args...)...),
		interp.CallHandler(r.call), interp.OpenHandler(r.open),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return standIn }),
		interp.ReadDirHandler2(func(context.Context, string) ([]fs.DirEntry, error) { return nil, nil }),
		interp.StatHandler(func(context.Context, string, bool) (fs.FileInfo, error) { return nil, fs.ErrNotExist }),
	)
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err = runner.Run(ctx, file)
	if _, exited := errors.AsType[interp.ExitStatus](err); exited {
		err = nil
	}
	// Copied, since a job in the background may still be running.
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return &recording{calls: slices.Clone(r.calls), written: maps.Clone(r.written)}, err
}

func (r *recording) call(_ context.Context, args []string) ([]string, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.calls = append(r.calls, slices.Clone(args))
	// These builtins would look at this machine.
	if slices.Contains([]string{"cd", "pushd", "popd", "source", ".", "command", "type"}, args[0]) {
		return []string{"true"}, nil
	}
	return args, nil
}

// standIn does nothing, except that a plain cat passes on the here-document that writes a file.
func standIn(ctx context.Context, args []string) error {
	shell := interp.HandlerCtx(ctx)
	if shell.Stdin == nil || !slices.Equal(args, []string{"cat"}) {
		return nil
	}
	_, _ = io.Copy(shell.Stdout, shell.Stdin) // the reader may be a stand-in that has ended
	return nil
}

func (r *recording) open(_ context.Context, name string, flag int, _ os.FileMode) (io.ReadWriteCloser, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	name = path.Clean(name)
	if flag&os.O_TRUNC != 0 {
		r.written[name] = ""
	}
	return memoryFile{r, name}, nil
}

type memoryFile struct {
	recording *recording
	name      string
}

func (memoryFile) Read([]byte) (int, error) { return 0, io.EOF }
func (memoryFile) Close() error             { return nil }

func (f memoryFile) Write(p []byte) (int, error) {
	f.recording.mutex.Lock()
	defer f.recording.mutex.Unlock()
	f.recording.written[f.name] += string(p)
	return len(p), nil
}
