// Package epoch tells which unsynced work can be trusted, so that nothing needs an fsync of its own.
//
// Work is marked with the epoch in which it ended. An epoch can be trusted all through its own boot,
// and afterwards only if a flush closed it.
package epoch

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"slipway/pkg/node/disk"
)

// Epoch is the second at which it began, so that it can serve as a file's time of change.
type Epoch int64

// Book is a host's epochs.
type Book struct {
	Boot    string  `json:"boot"`
	Last    Epoch   `json:"last"`
	Flushed []Epoch `json:"flushed"`
	// Open are those of Boot that are not flushed yet. Unless Closed, work is joining the last.
	Open   []Epoch `json:"open"`
	Closed bool    `json:"closed"`
}

// FileName is that of the book, in the helper's own folder.
const FileName = "epochs.json"

// Read loads the book without changing it.
func Read(root disk.Root) (Book, error) {
	var book Book
	_, err := disk.Load(root.State(FileName), &book)
	if boot := disk.BootID(); book.Boot != boot {
		book.Boot, book.Open, book.Closed = boot, nil, true
	}
	return book, err
}

// Trusts says whether the work of an epoch is still there.
func (b Book) Trusts(e Epoch) bool {
	_, flushed := slices.BinarySearch(b.Flushed, e)
	return flushed || slices.Contains(b.Open, e)
}

// Current is the epoch for work whose writes have ended.
func Current(root disk.Root) (Epoch, error) {
	book, err := Read(root)
	if err == nil && book.Closed {
		book, err = update(root, func(b *Book) {
			if b.Closed {
				// Always in the past, so that a file written now never looks as if it had been stamped.
				b.Last = max(b.Last+1, Epoch(time.Now().Add(-time.Minute).Unix()))
				b.Open, b.Closed = append(b.Open, b.Last), false
			}
		})
	}
	return book.Last, err
}

// Flush syncs the file systems that hold paths, and makes the epochs so far permanent.
func Flush(root disk.Root, paths []string) error {
	if book, err := Read(root); err != nil || len(book.Open) == 0 {
		return err
	}
	closed, err := update(root, func(b *Book) { b.Closed = true })
	if err != nil {
		return err
	}
	if err := syncAll(append(paths, root.State(""))); err != nil {
		return err
	}
	_, err = update(root, func(b *Book) {
		for len(b.Open) > 0 && b.Open[0] <= closed.Last {
			b.Flushed, b.Open = append(b.Flushed, b.Open[0]), b.Open[1:]
		}
	})
	return err
}

func syncAll(paths []string) error {
	synced := map[uint64]bool{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		device := info.Sys().(*syscall.Stat_t).Dev
		if synced[device] {
			continue
		}
		synced[device] = true
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(os.NewSyscallError("syncfs "+path, unix.Syncfs(int(dir.Fd()))), dir.Close()); err != nil {
			return err
		}
	}
	return nil
}

// update excludes the runners of jobs, which are other processes.
func update(root disk.Root, change func(*Book)) (Book, error) {
	lock, err := disk.Lock{Path: root.State("epochs.lock")}.Take()
	if err != nil {
		return Book{}, err
	}
	defer lock.Close()
	book, err := Read(root)
	if err != nil {
		return book, err
	}
	change(&book)
	return book, disk.Save(root.State(FileName), book)
}
