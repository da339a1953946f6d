package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's geometry, in pixels.
const (
	chartWidth          = 860
	plotLeft, plotRight = 250, 790
	plotTop             = 84
	rowHeight           = 17
	headingHeight       = 32
)

const faster, slower, ink, faint, grid = "#2a6fb0", "#d1622b", "#1f2328", "#59636e", "#dde1e6"

// A canvas collects SVG elements, with ratios on a logarithmic axis from 2^low to 2^high.
type canvas struct {
	strings.Builder
	low, high float64
}

func (c *canvas) x(ratio float64) float64 {
	return plotLeft + (math.Log2(ratio)-c.low)/(c.high-c.low)*(plotRight-plotLeft)
}

func (c *canvas) text(x float64, y int, anchor, colour, weight, s string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%d" text-anchor="%s" fill="%s" font-weight="%s">%s</text>`+"\n",
		x, y, anchor, colour, weight, html.EscapeString(s))
}

func (c *canvas) box(x0, x1 float64, y, height int, colour string) {
	fmt.Fprintf(c, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", min(x0, x1), y, math.Abs(x1-x0), height, colour)
}

// chart draws every row's ratio as a bar that grows from 1x, in an SVG document.
func chart(r *report) string {
	c := &canvas{low: -1, high: 2}
	height := plotTop + len(r.sets())*headingHeight + len(r.Results)*rowHeight + 12
	for _, res := range r.Results {
		if ratios := res.ratios(); len(ratios) > 0 {
			exponent := math.Log2(median(ratios))
			c.low, c.high = min(c.low, math.Floor(exponent)), max(c.high, math.Ceil(exponent))
		}
	}
	fmt.Fprintf(c, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="12" role="img">`+"\n", chartWidth, height+24)
	const title = "How many times faster Weft is than the best MPI on each row"
	fmt.Fprintf(c, "<title>%s</title>\n", title)
	c.box(0, chartWidth, 0, height+24, "#ffffff")
	c.WriteString(`<g font-size="16">` + "\n")
	c.text(16, 28, "start", ink, "bold", title)
	c.WriteString("</g>\n")
	var peers []string
	for _, peer := range r.Peers {
		peers = append(peers, titles[peer])
	}
	c.text(16, 48, "start", faint, "normal", "Against "+strings.Join(peers, ", ")+
		". Median of interleaved rounds, on a logarithmic scale. Left of 1x, Weft is slower.")
	c.axis(height)
	y := plotTop
	for _, s := range r.sets() {
		y = c.set(s, r.of(s.name), y)
	}
	c.WriteString("</svg>\n")
	return c.String()
}

func (c *canvas) axis(bottom int) {
	for exponent := c.low; exponent <= c.high; exponent++ {
		ratio, colour := math.Exp2(exponent), grid
		label := fmt.Sprintf("%gx", ratio)
		if exponent < 0 {
			label = fmt.Sprintf("1/%gx", 1/ratio)
		} else if exponent == 0 {
			colour = faint
		}
		x := c.x(ratio)
		c.box(x-0.5, x+0.5, plotTop-4, bottom-plotTop, colour)
		c.text(x, plotTop-10, "middle", faint, "normal", label)
		c.text(x, bottom+12, "middle", faint, "normal", label)
	}
}

// set draws a heading and its rows from y downwards, and returns where they end.
func (c *canvas) set(s set, results []result, y int) int {
	heading := s.name + " (" + s.about + ")"
	if sum := summarize(results); sum.rows > 0 {
		heading += ": geometric mean " + threeDigits(sum.mean) + "x"
		if sum.rows < len(results) {
			heading += fmt.Sprintf(" over %d of its rows", sum.rows)
		}
	}
	c.box(8, chartWidth-8, y+7, 21, "#f0f2f5")
	c.text(16, y+22, "start", ink, "bold", heading)
	y += headingHeight
	for _, res := range results {
		c.text(plotLeft-12, y+12, "end", ink, "normal", res.Row.label())
		if ratios := res.ratios(); len(ratios) > 0 {
			ratio, colour := median(ratios), faster
			if ratio < 1 {
				colour = slower
			}
			c.box(c.x(1), c.x(ratio), y+2, rowHeight-5, colour)
			c.text(c.x(max(ratio, 1))+5, y+12, "start", colour, "normal", threeDigits(ratio)+"x")
		} else {
			c.text(c.x(1)+5, y+12, "start", faint, "normal", "no ratio")
		}
		y += rowHeight
	}
	return y
}
