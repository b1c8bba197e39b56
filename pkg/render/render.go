// Package render turns an image's files into what a host receives: it applies
// Config documents and renders templates. It writes nothing.
package render
