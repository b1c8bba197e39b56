package proxy

import (
	"errors"
	"log"
	"syscall"
	"time"
	"unsafe"
)

// Together these cut the connections to a host at most 3.75 s after its last packet.
const (
	silencePoll  = 250 * time.Millisecond
	silenceLimit = 2 * time.Second
	// knockTimeout allows for one lost SYN.
	knockTimeout = 1500 * time.Millisecond
)

// watchSilence cuts the connections to a host that has lost power, which sends no RST. A kernel
// answers keep-alives and new connections however busy its server is, so only when both go
// unanswered is the host gone. Even then, clients are left alone unless they have somewhere to go.
func (b *backend) watchSilence() {
	for b.rest(silencePoll) {
		if len(b.pool.Load().backends) == 1 || len(b.silentLinks()) == 0 {
			continue
		}
		err := b.knock(knockTimeout)
		if err == nil || errors.Is(err, syscall.ECONNREFUSED) || !b.anotherAnswers() {
			b.rest(checkPeriod)
			continue
		}
		b.report(err)
		silent := b.silentLinks()
		log.Printf("%s is silent: closing %d connections", b.address, len(silent))
		for _, l := range silent {
			l.cut()
		}
	}
}

func (b *backend) anotherAnswers() bool {
	var others []*backend
	for _, other := range b.pool.Load().backends {
		if other != b {
			others = append(others, other)
		}
	}
	l := race(b.life, others)
	if l != nil {
		_ = l.server.Close()
	}
	return l != nil
}

func (b *backend) silentLinks() (silent []*link) {
	for key := range b.links.Range {
		if l := key.(*link); l.silence() >= silenceLimit {
			silent = append(silent, l)
		}
	}
	return silent
}

// silence is the time since the last packet from the backend, or 0 if the link has closed.
func (l *link) silence() time.Duration {
	var info syscall.TCPInfo
	if raw, err := l.server.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			size := uint32(syscall.SizeofTCPInfo)
			_, _, _ = syscall.Syscall6(syscall.SYS_GETSOCKOPT, fd, syscall.IPPROTO_TCP, syscall.TCP_INFO,
				uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
		})
	}
	return time.Duration(min(info.Last_ack_recv, info.Last_data_recv)) * time.Millisecond
}
