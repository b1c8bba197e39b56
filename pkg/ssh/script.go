package ssh

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// The scripts pass through the user's login shell inside single quotes. So that csh and fish hand
// them over unchanged, they are folded to one line and hold no single quote, backslash or "!".
// They report by printing <slipway:WORDS>, which is told apart from whatever rc files and sudo print.
const sayFunction = `say() { printf "<%s:%s>" slipway "$*"; };`

// elevateScript runs its argument as root.
const elevateScript = sayFunction + `
PATH=$PATH:/usr/local/bin:/usr/bin:/bin;
[ "$(id -u)" = 0 ] && exec /bin/sh -c "$1";
say sudo;
exec sudo -H -S -p "$(say password)" /bin/sh -c "$1"`

// rootPrelude gives root and a sudo user the same surroundings. A cache is only believed where
// nobody but root can have written it; /run comes first because a reboot clears it.
const rootPrelude = sayFunction + `
say root; umask 022; cd /;
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH;
places="/run /var/lib /usr/local/lib /opt /etc";
guarded() { case $(stat -L -c %u:%a "$1" 2>/dev/null) in 0:[57][015][015]) ;; *) false;; esac; };
ours() { [ -d "$1/slipway-helper" ] && guarded "$1" && [ "$(stat -c %u:%a "$1/slipway-helper")" = 0:700 ]; };`

const removeScript = rootPrelude + `
for place in $places; do if ours $place; then rm -rf $place/slipway-helper || exit; fi; done;
say ready`

// serveBody runs the cached helper, or first asks for it. A terminal must be raw to carry bytes, and
// has no second stream for the helper's complaints. An empty executable file shows whether a place
// is noexec. The helper takes its name only when it is whole and on the disk.
const serveBody = `
if [ -t 0 ]; then stty raw -echo -iexten || exit; fi;
serve() { say ready; [ -t 0 ] && exec 2>/dev/null; exec "$1" serve; };
for place in $places; do
  helper=$place/slipway-helper/slipway-node-$digest;
  [ -x $helper ] && ours $place && serve $helper;
done;
for place in $places; do
  cache=$place/slipway-helper; helper=$cache/slipway-node-$digest; part=$helper.$$;
  guarded $place && mkdir -p -m 700 $cache 2>/dev/null && ours $place || continue;
  if (touch $part && chmod 700 $part && $part) 2>/dev/null; then
    trap "rm -f $part; rmdir $cache 2>/dev/null" EXIT; trap "exit 1" HUP PIPE TERM;
    find $cache -type f -mmin +60 -delete 2>/dev/null;
    if command -v gzip >/dev/null; then
      say send $arch gzip; read -r size && head -c $size | gzip -d >$part || exit;
    else
      say send $arch plain; read -r size && head -c $size >$part && [ $(stat -c %s $part) = $size ] || exit;
    fi;
    sync $part; mv -f $part $helper || exit;
    trap - EXIT HUP PIPE TERM; serve $helper;
  fi;
  rm -f $part; rmdir $cache 2>/dev/null;
done;
echo "one of $places must be writable by root alone, and not mounted noexec" >&2; exit 1`

func (d *Dialer) serveScript() string {
	return rootPrelude + fmt.Sprintf(`
case $(uname -sm) in
  "Linux x86_64") arch=amd64 digest=%s;;
  "Linux aarch64") arch=arm64 digest=%s;;
  *) echo "the host is $(uname -sm), and must be Linux on x86_64 or aarch64" >&2; exit 1;;
esac;`, d.digest("amd64"), d.digest("arm64")) + serveBody
}

// digest names a helper. A missing one is an error only when a host asks for it.
func (d *Dialer) digest(arch string) string {
	digest, _ := d.digests.get(arch, func() (string, error) {
		gzipped, _ := d.Helper(arch)
		sum := sha256.Sum256(gzipped)
		return fmt.Sprintf("%x", sum[:16]), nil
	})
	return digest
}

func fold(script string) string { return strings.Join(strings.Fields(script), " ") }

// asRoot returns a shell line that runs script as root.
func asRoot(script string) string {
	return fmt.Sprintf("/bin/sh -c '%s' sh '%s'", fold(elevateScript), fold(script))
}
