package assemble

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"slipway/pkg/image"
	"slipway/pkg/tree"
)

// part is a source once it is fetched.
type part struct {
	Components []image.Component `json:"components"`
	Checksums  map[string]string `json:"checksums"`
	Files      tree.Tree         `json:"files"`
}

// request is all that a part's content follows from.
type request struct {
	Name, Version, Arch string
	Source
}

// fetcher fills dir with what one request names.
type fetcher struct {
	*Assembler
	request
	part
	dir string
}

// fetch takes a part from the cache, where it puts it first if need be.
func (a *Assembler) fetch(ctx context.Context, r request) (part, error) {
	dir, p, err := cached(ctx, a.Cache, r, func(dir string) (part, error) {
		f := fetcher{Assembler: a, request: r, dir: filepath.Join(dir, "files"), part: part{Checksums: map[string]string{}}}
		err := f.fill(ctx)
		return f.part, err
	})
	if err != nil {
		return part{}, err
	}
	for _, artifact := range sortedKeys(p.Checksums) {
		if err := a.Lock.verify(artifact, p.Checksums[artifact]); err != nil {
			return part{}, err
		}
	}
	for i, file := range p.Files {
		p.Files[i].Source = filepath.Join(dir, "files", file.Path)
	}
	return p, nil
}

func (f *fetcher) fill(ctx context.Context) error {
	start := time.Now()
	f.say("fetching %s %s", f.Name, f.Version)
	if err := os.Mkdir(f.dir, 0o755); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{f.installConda, f.unpackDebian, f.download, f.pull, f.compile} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	err := dropOutwardLinks(f.dir)
	if err != nil {
		return err
	}
	if f.Files, err = tree.Scan(f.dir); err != nil {
		return err
	}
	// Packages and the umask differ on who may write; an image must not.
	for i, file := range f.Files {
		if file.Mode.IsRegular() {
			f.Files[i].Mode = 0o644
			if file.Mode&0o100 != 0 {
				f.Files[i].Mode = 0o755
			}
		}
	}
	f.say("%s %s is ready after %s", f.Name, f.Version, time.Since(start).Round(100*time.Millisecond))
	return nil
}

// dropOutwardLinks removes the links by which a package refers to the system that it expects to be installed on.
func dropOutwardLinks(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() != fs.ModeSymlink {
			return err
		}
		target, err := os.Readlink(filepath.Join(dir, name))
		if err != nil || !filepath.IsAbs(target) && filepath.IsLocal(filepath.Join(filepath.Dir(name), target)) {
			return err
		}
		return os.Remove(filepath.Join(dir, name))
	})
}

// accept checks an artifact against the lock, and notes it for later runs that find it in the cache.
func (f *fetcher) accept(artifact, sum string) error {
	f.Checksums[artifact] = sum
	return f.Lock.verify(artifact, sum)
}

// report lists the part as a component, once.
func (f *fetcher) report(source string) {
	if len(f.Components) == 0 {
		f.Components = []image.Component{{Name: f.Name, Version: f.Version, Source: source}}
	}
}

// scratch is a folder that the caller removes when it is done.
func (f *fetcher) scratch() (string, error) { return os.MkdirTemp(filepath.Dir(f.dir), "scratch") }

// run returns a program's output, or an error with the end of what it complained of.
func run(ctx context.Context, dir string, env []string, argv ...string) ([]byte, error) {
	const keep = 2000
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("%s is not installed: install it, or take release downloads with --set %s", argv[0], Official)
	case err != nil:
		tail := bytes.TrimSpace(complaints.Bytes()[max(0, complaints.Len()-keep):])
		return nil, fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, tail)
	}
	return out, nil
}
