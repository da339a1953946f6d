package main

import (
	"time"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/examples/internal/block"
	"github.com/weft-hpc/weft/nbc"
)

// A grid is one rank's part of a three-dimensional array and of its Fourier transform.
//
// In space a rank holds whole planes, and in the spectrum some rows of every plane. Both are laid
// out by z, then y, then x, so whatever two ranks exchange of a plane is contiguous at both ends.
type grid struct {
	world        *weft.Comm
	nx, ny, nz   int
	firstZ, endZ int // the planes in space
	firstY, endY int // the rows in spectrum
	space        []complex128
	spectrum     []complex128
	x, y, z      *axis

	rounds  []round
	overlap bool
	exposed time.Duration // spent starting and awaiting transposes
}

// Round k transposes the k-th plane of every rank that has so many. Its slices are indexed by rank.
type round struct{ space, spectrum [][]complex128 }

func newGrid(world *weft.Comm, nx, ny, nz int, overlap bool) *grid {
	ranks := world.Size()
	g := &grid{world: world, nx: nx, ny: ny, nz: nz, x: newAxis(nx), y: newAxis(ny), z: newAxis(nz), overlap: overlap}
	g.firstZ, g.endZ = block.Range(nz, world.Rank(), ranks)
	g.firstY, g.endY = block.Range(ny, world.Rank(), ranks)
	strip := (g.endY - g.firstY) * nx
	g.space, g.spectrum = make([]complex128, (g.endZ-g.firstZ)*ny*nx), make([]complex128, nz*strip)

	g.rounds = make([]round, (nz+ranks-1)/ranks)
	for k := range g.rounds {
		g.rounds[k] = round{block.Split(g.plane(k), nx, ranks), make([][]complex128, ranks)}
		for rank := range ranks {
			if first, end := block.Range(nz, rank, ranks); first+k < end {
				g.rounds[k].spectrum[rank] = g.spectrum[(first+k)*strip:][:strip]
			}
		}
	}
	return g
}

// plane returns this rank's k-th plane in space, which is empty if it has fewer.
func (g *grid) plane(k int) []complex128 {
	if g.firstZ+k >= g.endZ {
		return nil
	}
	return g.space[k*g.ny*g.nx:][:g.ny*g.nx]
}

// forward transforms space, which it spoils, into spectrum. Each plane leaves during the next one's FFTs.
func (g *grid) forward() error {
	var leaving weft.Request
	for k, r := range g.rounds {
		g.x.rows(g.plane(k), forward)
		g.y.columns(g.plane(k), forward)
		if err := g.await(leaving); err != nil {
			return err
		}
		leaving = g.transpose(r.spectrum, r.space)
	}
	if err := g.await(leaving); err != nil {
		return err
	}
	g.z.columns(g.spectrum, forward)
	return nil
}

// inverse transforms spectrum, which it spoils, into space. Each plane arrives during the previous one's FFTs.
func (g *grid) inverse() error {
	g.z.columns(g.spectrum, inverse)
	arriving := g.transpose(g.rounds[0].space, g.rounds[0].spectrum)
	for k := range g.rounds {
		if err := g.await(arriving); err != nil {
			return err
		}
		if k+1 < len(g.rounds) {
			arriving = g.transpose(g.rounds[k+1].space, g.rounds[k+1].spectrum)
		}
		g.y.columns(g.plane(k), inverse)
		g.x.rows(g.plane(k), inverse)
	}
	return nil
}

func (g *grid) transpose(dst, src [][]complex128) weft.Request {
	defer g.expose(time.Now())
	request := nbc.Alltoallv(g.world, dst, src)
	if !g.overlap {
		_ = request.Wait() // the request keeps its error for await
	}
	return request
}

func (g *grid) await(transpose weft.Request) error {
	defer g.expose(time.Now())
	return transpose.Wait()
}

func (g *grid) expose(since time.Time) { g.exposed += time.Since(since) }
