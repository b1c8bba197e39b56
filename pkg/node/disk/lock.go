package disk

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Lock is one byte of a file. It is an open file description lock: like flock it passes to a child
// with the descriptor and dies with its holder, but it can also be looked at without being taken.
type Lock struct {
	Path string
	Byte int64
}

func (l Lock) span() *unix.Flock_t { return &unix.Flock_t{Type: unix.F_WRLCK, Start: l.Byte, Len: 1} }

// Try takes the lock until the file is closed. The file is nil if another holds it.
func (l Lock) Try() (*os.File, error) { return l.take(unix.F_OFD_SETLK) }

// Take waits for the lock.
func (l Lock) Take() (*os.File, error) { return l.take(unix.F_OFD_SETLKW) }

func (l Lock) take(command int) (*os.File, error) {
	if err := MakePrivate(filepath.Dir(l.Path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(l.Path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.FcntlFlock(file.Fd(), command, l.span()); err == nil {
		return file, nil
	}
	if errors.Is(err, unix.EAGAIN) {
		err = nil
	}
	return nil, errors.Join(err, file.Close())
}

// Held says whether anybody holds the lock.
func (l Lock) Held() bool {
	file, err := os.Open(l.Path)
	if err != nil {
		return false
	}
	defer file.Close()
	span := l.span()
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, span) == nil && span.Type != unix.F_UNLCK
}
