package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// namespace is the file that a network namespace is bound to. It is in the
// lab's folder and not in /run/netns, so labs share no names.
type namespace string

func (n namespace) exists() bool { return isFileSystem(string(n), unix.NSFS_MAGIC) }

// create makes the namespace, with the given settings under /proc/sys/net.
func (n namespace) create(settings map[string]string) error {
	if err := os.WriteFile(string(n), nil, 0o600); err != nil {
		return err
	}
	return onThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("making a network namespace, which in a container needs --privileged: %w", err)
		}
		for name, value := range settings {
			// A setting is absent when the module that it would switch off is not loaded.
			if err := os.WriteFile(filepath.Join("/proc/sys/net", name), []byte(value), 0o644); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return unix.Mount("/proc/thread-self/ns/net", string(n), "", unix.MS_BIND, "")
	})
}

func (n namespace) remove() error {
	if n.exists() {
		if err := unix.Unmount(string(n), unix.MNT_DETACH); err != nil {
			return err
		}
	}
	return os.RemoveAll(string(n))
}

// do calls f inside the namespace. Sockets made there stay there; goroutines that f starts are outside.
func (n namespace) do(f func() error) error {
	handle, err := netns.GetFromPath(string(n))
	if err != nil {
		return fmt.Errorf("%s: %w", n, err)
	}
	defer unix.Close(int(handle)) //nolint:errcheck // only read
	return onThread(func() error {
		if err := netns.Set(handle); err != nil {
			return fmt.Errorf("entering %s: %w", n, err)
		}
		return f()
	})
}

// holds reports whether the process is in the namespace.
func (n namespace) holds(pid string) bool {
	ours, err := os.Stat(string(n))
	theirs, theirErr := os.Stat(filepath.Join("/proc", pid, "ns/net"))
	return err == nil && theirErr == nil && os.SameFile(ours, theirs)
}

// onThread lets f change its thread's network namespace, and then puts it back.
func onThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		origin, err := netns.Get()
		if err != nil {
			result <- err
			return
		}
		err = f()
		if netns.Set(origin) == nil { // otherwise the thread ends with this goroutine
			runtime.UnlockOSThread()
		}
		_ = origin.Close()
		result <- err
	}()
	return <-result
}
