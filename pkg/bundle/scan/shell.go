package scan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"slipway/pkg/tree"
)

const (
	// workdir is where the rehearsed commands see the image.
	workdir     = "/image"
	maxCommands = 20_000
	maxDuration = 30 * time.Second
	maxSleeps   = 200
	maxVariable = 4 << 20
	maxScript   = 1 << 20
)

// rehearsal is what an image's commands were seen to do.
type rehearsal struct {
	installs   []install
	valueFiles map[string]bool
	// What kubectl was given: files of the image, standard input, and --image.
	applied, piped, run []string
	problems            []string
}

// rehearse interprets the lines in a shell that starts no program and has no files but the image's. What a script
// asks of the cluster has no answer here, so it is followed twice: with every test of it passing, then failing.
// If it has then installed nothing, a check of its own may have ended it, and it is followed past every failure.
func rehearse(ctx context.Context, files disk, env map[string]string, lines []string) *rehearsal {
	ctx, cancel := context.WithTimeout(ctx, maxDuration)
	defer cancel()
	pairs := []string{"HOME=/root", "PATH=/rehearsal"}
	for name, value := range env {
		pairs = append(pairs, name+"="+value)
	}
	seen := &rehearsal{valueFiles: map[string]bool{}}
	for round, sh := range []*shell{{}, {answer: interp.ExitStatus(1)}, {persistent: true}} {
		if sh.persistent && len(seen.installs) > 0 {
			break
		}
		sh.seen, sh.files, sh.written = seen, files, map[string][]byte{}
		for i, line := range lines {
			err := sh.run(ctx, interp.HandlerContext{Dir: workdir, Env: expand.ListEnviron(pairs...)}, "bash", []byte(line), nil)
			if round == 0 && err != nil && !errors.As(err, new(interp.ExitStatus)) {
				seen.problems = append(seen.problems, fmt.Sprintf("command %d of the image cannot be followed to its end: %v", i+1, err))
			}
		}
		sh.mu.Lock()
		sh.seen = &rehearsal{valueFiles: map[string]bool{}} // for what a script left running in the background
		sh.mu.Unlock()
	}
	return seen
}

type shell struct {
	files      disk
	answer     error
	persistent bool
	commands   atomic.Int64
	sleeps     atomic.Int64

	mu      sync.Mutex
	seen    *rehearsal
	written map[string][]byte
}

func (s *shell) run(ctx context.Context, parent interp.HandlerContext, name string, script []byte, args []string) error {
	if len(script) > maxScript {
		return fmt.Errorf("%s is larger than %d MiB", name, maxScript>>20)
	}
	program, err := syntax.NewParser().Parse(bytes.NewReader(script), name)
	if err != nil {
		return err
	}
	var exported []string
	for name := range parent.Env.Each {
		if v := parent.Env.Get(name); v.Exported {
			exported = append(exported, name+"="+v.String())
		}
	}
	runner, err := interp.New(
		interp.Env(expand.ListEnviron(exported...)), interp.Params(append([]string{"--"}, args...)...),
		interp.StdIO(parent.Stdin, parent.Stdout, nil), interp.CallHandler(s.call),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return s.exec }),
		interp.OpenHandler(s.open), interp.StatHandler(s.stat), interp.ReadDirHandler2(s.readDir),
		interp.AccessHandler(func(ctx context.Context, name string, _ interp.AccessMode) error {
			_, err := s.stat(ctx, name, true)
			return err
		}),
	)
	if err != nil {
		return err
	}
	runner.Dir = parent.Dir
	// Scripts find their own folder through BASH_SOURCE, which the interpreter does not set.
	self, err := syntax.Quote(name, syntax.LangBash)
	if err != nil {
		return err
	}
	preamble, err := syntax.NewParser().Parse(strings.NewReader("BASH_SOURCE=("+self+")"), name)
	if err != nil {
		return err
	}
	program.Stmts = append(preamble.Stmts, program.Stmts...)
	return runner.Run(ctx, program)
}

// call stands in for the builtins that would look at this machine, or wait.
func (s *shell) call(ctx context.Context, args []string) ([]string, error) {
	if s.commands.Add(1) > maxCommands {
		return nil, fmt.Errorf("it runs more than %d commands", maxCommands)
	}
	for name, v := range interp.HandlerCtx(ctx).Env.Each {
		if len(v.Str) > maxVariable {
			return nil, fmt.Errorf("its variable %s passes %d MiB", name, maxVariable>>20)
		}
	}
	switch last := args[len(args)-1]; {
	case slices.Contains([]string{"type", "hash", "which"}, args[0]), args[0] == "command" && slices.Contains(args, "-v"):
		return []string{"echo", last}, nil
	case s.persistent && args[0] == "exit" && len(args) == 2 && last != "0":
		return []string{"true"}, nil
	case s.persistent && args[0] == "set" && !slices.Contains(args, "--"):
		return []string{"true"}, nil
	case args[0] == "pwd":
		return []string{"pwd"}, nil
	case args[0] == "sleep" && s.sleeps.Add(1)%maxSleeps == 0: // a loop that polls the cluster would never end
		return []string{"break"}, nil
	}
	return args, nil
}

func (s *shell) exec(ctx context.Context, args []string) error {
	hc := interp.HandlerCtx(ctx)
	program, rest := path.Base(args[0]), args[1:]
	switch program {
	case "helm", "cilium":
		return s.helm(hc, program, rest)
	case "kubectl":
		return s.kubectl(hc, rest)
	case "bash", "sh":
		return s.subshell(ctx, hc, rest)
	case "sudo", "timeout", "nohup", "env":
		return s.wrapped(ctx, hc, program, rest)
	}
	if tool := s.tool(program); tool != nil {
		output, err := tool(hc, rest)
		if err == nil {
			_, err = io.WriteString(hc.Stdout, output)
		}
		if err != nil {
			return interp.ExitStatus(1)
		}
		return nil
	}
	if f, ok := s.find(absolute(hc, args[0])); ok && strings.Contains(args[0], "/") && f.Size <= maxScript {
		if script, err := f.Read(); err == nil && (shebang.Match(script) || path.Ext(program) == ".sh") {
			return s.run(ctx, hc, args[0], script, rest)
		}
	}
	if program == "grep" {
		return s.answer
	}
	return nil
}

func (s *shell) subshell(ctx context.Context, hc interp.HandlerContext, args []string) error {
	at := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	if at < 0 {
		return nil
	}
	if at > 0 && strings.HasSuffix(args[at-1], "c") {
		return s.run(ctx, hc, "bash", []byte(args[at]), args[min(at+2, len(args)):])
	}
	script, err := s.read(hc, args[at])
	if err != nil {
		return interp.ExitStatus(127)
	}
	return s.run(ctx, hc, args[at], script, args[at+1:])
}

func (s *shell) wrapped(ctx context.Context, hc interp.HandlerContext, wrapper string, args []string) error {
	at := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") })
	if at >= 0 && wrapper == "timeout" {
		at++
	}
	if at < 0 || at >= len(args) {
		return nil
	}
	return s.run(ctx, hc, wrapper, []byte(`while [[ $1 == *=* ]]; do export "$1"; shift; done; "$@"`),
		append(slices.DeleteFunc(slices.Clone(args[:at]), func(arg string) bool { return !strings.Contains(arg, "=") || arg[0] == '-' }), args[at:]...))
}

func absolute(hc interp.HandlerContext, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(hc.Dir, name)
}

// inImage turns an absolute path into one of the image's.
func inImage(name string) (string, bool) {
	if name == workdir {
		return ".", true
	}
	return strings.CutPrefix(name, workdir+"/")
}

func (s *shell) find(name string) (tree.File, bool) {
	s.mu.Lock()
	data, written := s.written[name]
	s.mu.Unlock()
	if written || name == os.DevNull {
		return tree.File{Path: name, Mode: 0o755, Size: int64(len(data)), Data: data}, true
	}
	if inner, ok := inImage(name); ok {
		return s.files.stat(inner)
	}
	return tree.File{}, false
}

func (s *shell) read(hc interp.HandlerContext, name string) ([]byte, error) {
	if name == "-" || name == "/dev/stdin" {
		if hc.Stdin == nil {
			return nil, nil
		}
		return io.ReadAll(io.LimitReader(hc.Stdin, maxFileSize))
	}
	f, ok := s.find(absolute(hc, name))
	if !ok || f.Mode.IsDir() {
		return nil, fmt.Errorf("%s is not a file of the image", name)
	}
	return readLimited(f)
}

func (s *shell) stat(_ context.Context, name string, _ bool) (fs.FileInfo, error) {
	f, ok := s.find(path.Clean(name))
	if !ok {
		return nil, &fs.PathError{Op: "stat", Path: name, Err: fs.ErrNotExist}
	}
	return fileInfo{f}, nil
}

func (s *shell) readDir(_ context.Context, name string) ([]fs.DirEntry, error) {
	dir, ok := s.find(path.Clean(name))
	if !ok || !dir.Mode.IsDir() {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: fs.ErrNotExist}
	}
	var entries []fs.DirEntry
	for _, f := range s.files.walk(dir.Path) {
		if top, _, nested := strings.Cut(f.Path, "/"); nested {
			f = tree.File{Path: top, Mode: fs.ModeDir}
		}
		if len(entries) == 0 || entries[len(entries)-1].Name() != f.Path {
			entries = append(entries, fs.FileInfoToDirEntry(fileInfo{f}))
		}
	}
	return entries, nil
}

func (s *shell) open(ctx context.Context, name string, flag int, _ os.FileMode) (io.ReadWriteCloser, error) {
	hc := interp.HandlerCtx(ctx)
	file := &openFile{shell: s, name: absolute(hc, name)}
	var old []byte
	var err error
	if flag&os.O_TRUNC == 0 {
		old, err = s.read(hc, name)
	}
	if flag&os.O_CREATE != 0 {
		s.write(file.name, old)
	} else if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	file.Reader = bytes.NewReader(old)
	return file, nil
}

func (s *shell) write(name string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name != os.DevNull {
		s.written[name] = slices.Clip(data)
	}
}

type openFile struct {
	io.Reader
	shell *shell
	name  string
}

func (f *openFile) Write(p []byte) (int, error) {
	f.shell.mu.Lock()
	defer f.shell.mu.Unlock()
	if data, ok := f.shell.written[f.name]; ok && len(data) < maxFileSize {
		f.shell.written[f.name] = append(data, p...)
	}
	return len(p), nil
}

func (f *openFile) Close() error { return nil }
