// The look of the PDF. ipdma writes house.typ for each report and calls the functions below.
#import "house.typ": *

#let grey = luma(85)
#let margin = (x: 62.5pt, top: 62pt, bottom: 68pt)
#let text-width = 470pt
#let text-height = 842pt - margin.top - margin.bottom

#let report(body) = {
  set document(title: report-title, date: none)
  set page(
    paper: "a4",
    margin: margin,
    header: if warning != "" { align(center, text(11pt, weight: "bold", fill: rgb("#a4161a"), warning)) },
    header-ascent: 45%,
    footer: context {
      set text(8pt, fill: grey)
      grid(
        columns: (1fr, auto),
        gutter: 1em,
        running-title, [Page #counter(page).display() of #counter(page).final().first()],
      )
    },
  )
  set text(font: ("Libertinus Serif", "DejaVu Sans"), size: 10.5pt, lang: "en", region: "GB", hyphenate: false)
  set par(justify: true, leading: 0.6em, spacing: 0.95em)
  set list(indent: 0.6em)
  set enum(indent: 0.6em)
  show link: set text(fill: ink)
  show regex("\\b(k − \\d|p [=<>] [\\d.]+|I² = \\d+%)"): box
  show heading: set par(justify: false)
  show heading: set block(below: 0.8em)
  show heading.where(level: 1): set text(15pt, fill: ink)
  show heading.where(level: 2): set text(12pt)
  show heading.where(level: 3): set text(10.5pt, style: "italic")
  show raw.where(block: true): it => {
    set block(width: 100%, fill: luma(246), inset: 6pt, radius: 0pt, breakable: it.lines.len() > 20)
    set par(justify: false)
    let longest = calc.max(0, ..it.lines.map(line => line.text.clusters().len()))
    text(if it.lang == none and longest <= 92 { 8pt } else { 6.75pt }, it)
  }
  // For tables in Markdown cells.
  set table(stroke: (_, y) => (top: if y == 0 { 0.8pt } else if y == 1 { 0.4pt } else { 0pt }, bottom: 0.8pt))
  show table: set par(justify: false)
  show <refs>: it => {
    set text(9pt)
    set par(justify: false, leading: 0.45em, spacing: 0.9em)
    it
  }
  body
}

// A long unbroken name would otherwise print over its neighbours.
#let breakable(word) = word.clusters().chunks(4).map(chunk => box(chunk.join())).join()

#let page-of(target) = context counter(page).at(target).first()

#let link-with-page(target, body) = box[#link(target, body), p.~#page-of(target)]

#let title-block(kicker, title, authors, affiliations, logo) = {
  set par(justify: false)
  [#metadata(none) <title>]
  grid(
    columns: (1fr, auto),
    column-gutter: if logo == none { 0pt } else { 14pt },
    {
      block(below: 1em, text(10.5pt, fill: ink, weight: "bold", kicker))
      block(below: 0pt, par(leading: 9pt, text(19pt, weight: "bold", title)))
    },
    if logo != none {
      context {
        let size = measure(image(logo))
        image(logo, width: calc.min(120pt, 42pt * (size.width / size.height)), alt: "Logo")
      }
    },
  )
  if authors != [] { block(above: 1.2em, authors) }
  if affiliations != () { block(above: 0.8em, text(8.5pt, fill: grey, affiliations.join(linebreak()))) }
  block(above: 1em, line(length: 100%, stroke: 1pt + ink))
  if uncovered-characters {
    text(8.5pt, fill: grey)[
      No font on the computer that made this PDF has some of its characters, so each is printed as its Unicode
      number in square brackets. Install a font that has them and run ipdma again, or read the HTML version.
    ]
  }
}

// Takes the largest type in which it ends on the page where it starts.
#let summary(headlines, answers) = {
  let across = if headlines.len() <= 4 { headlines.len() } else if headlines.len() in (5, 6, 9) { 3 } else { 4 }
  let at(size) = {
    set text(size)
    if headlines != () {
      set par(justify: false, leading: 0.45em)
      block(below: 1.3em, grid(
        columns: (1fr,) * across,
        gutter: 3pt,
        inset: 0.65em,
        ..headlines.map(((name, value)) => grid.cell(fill: tint, {
          block(below: 0.55em, text(1.08em, weight: "bold", fill: ink, value))
          text(0.85em, fill: grey, name)
        }))
      ))
    }
    for (target, question, answer) in answers {
      block(breakable: false, above: 1.1em, {
        block(below: 0.55em, [#link(target, strong(question)) #h(1fr) #text(0.85em, fill: grey)[p.~#page-of(target)]])
        par(leading: 0.5em, answer)
      })
    }
  }
  context {
    let room = text-height + margin.top - here().position().y - 14pt
    let fits(size) = measure(block(width: text-width, at(size))).height <= room
    let size = (10.5pt, 10pt, 9.5pt, 9pt, 8.5pt, 8pt).find(fits)
    at(if size == none { 9.5pt } else { size })
  }
}

#let contents(entries) = block(breakable: entries.len() > 50, width: 100%, above: 2em, below: 2.5em, {
  heading(level: 1, outlined: false, bookmarked: true)[Contents]
  set par(justify: false)
  set text(10pt)
  for (target, level, number, title) in entries {
    set text(weight: if level == 1 { "bold" } else { "regular" })
    let leader = if level == 1 { h(1fr) } else { box(width: 1fr, inset: (x: 0.3em), repeat(gap: 0.3em, text(fill: grey)[.])) }
    block(above: if level == 1 { 0.95em } else { 0.5em }, below: 0.5em, link(target, text(fill: black, grid(
      columns: (2.6em, 1fr),
      number, [#title#leader#page-of(target)],
    ))))
  }
})

#let opening(body) = block(sticky: true, width: 100%, body)

#let sheet-title(body) = {
  show heading.where(level: 3): set text(15pt, style: "normal", fill: ink)
  body
}

#let answer(body) = block(
  width: 100%,
  fill: tint,
  stroke: (left: 2pt + ink),
  inset: (x: 9pt, y: 8pt),
  breakable: false,
  above: 1.2em,
  body,
)

#let solution(body) = block(width: 100%, stroke: (left: 1.5pt + luma(190)), inset: (left: 9pt, y: 3pt), {
  block(sticky: true, text(fill: ink, strong[Solution]))
  body
})

#let caption-text(body) = {
  show strong: set text(fill: ink)
  par(leading: 0.5em, text(9.5pt, body))
}

#let report-figure(target, file, width, height, alt, caption, floats) = {
  let scale = calc.min(1, text-width / width, (text-height - 110pt) / height)
  let body = block(breakable: false, width: 100%, above: 1.4em, below: 1.6em, {
    [#metadata(none)#target]
    align(center, image(file, width: width * scale, alt: alt))
    block(above: 0.7em, width: 100%, align(left, caption-text(caption)))
  })
  if floats { place(auto, float: true, clearance: 2.4em, body) } else { place.flush() + body }
}

#let table-part(part, size, totals, continued, note) = {
  let count = part.widths.len()
  let header = ()
  if part.spans.any(((name, _)) => name != none) {
    for (name, span) in part.spans {
      let ruled = if name != none { block(width: 100%, inset: (bottom: 3.5pt), stroke: (bottom: 0.4pt), strong(name)) }
      header.push(table.cell(colspan: span, align: center + bottom, inset: (x: 3.5pt, top: 4pt, bottom: 0pt), ruled))
    }
  }
  header += part.headers.enumerate().map(((x, name)) => table.cell(align: part.align.at(x) + bottom, inset: (x: 3.5pt, y: 4pt), strong(name)))
  let (cells, ending) = ((), ())
  for (y, row) in part.rows.enumerate().rev() {
    let total = y >= part.rows.len() - totals
    if type(row) == dictionary {
      // As a header, it cannot be left alone at the foot of a page.
      let name = table.cell(colspan: count, inset: (x: 3.5pt, top: 5pt, bottom: 2.6pt), emph(strong(row.subheading)))
      if cells == () { ending.push(name) } else { cells.push(table.header(level: 2, repeat: false, name)) }
    } else {
      if total { row = row.map(strong) }
      if y == part.rows.len() - totals and y > 0 { row.insert(0, table.hline(stroke: 0.4pt)) }
      if cells == () and not part.tall and ending.len() < calc.clamp(totals + 1, 2, 5) { ending.push(row) } else { cells.push(row) }
    }
  }
  set text(size, number-width: "tabular")
  set par(leading: 0.42em)
  set table.cell(breakable: part.tall)
  table(
    columns: part.widths,
    align: part.align,
    stroke: none,
    inset: (x: 3.5pt, y: 0.31em),
    table.header(
      table.cell(colspan: count, inset: 0pt, continued),
      table.hline(stroke: 0.8pt),
      ..header,
      table.hline(stroke: 0.4pt),
    ),
    ..cells.rev().flatten(),
    // As a footer, the last rows and the note stay together.
    table.footer(
      repeat: false,
      ..ending.rev().flatten(),
      table.cell(colspan: count, inset: (y: 0.6pt), []),
      table.hline(stroke: 0.8pt),
      table.cell(colspan: count, inset: (x: 0pt, top: if note == none { 0pt } else { 5pt }), if note != none {
        set par(leading: 0.45em)
        pad(right: part.widths.sum() - text-width, text(8pt, fill: grey, note))
      }),
    ),
  )
}

#let report-table(target, name, caption, size, parts, totals, note) = {
  let continuation = text(9.5pt)[#text(fill: ink, strong(name)) (continued)]
  for (index, part) in parts.enumerate() {
    let continued = if target != none {
      context {
        let start = query(selector(<part-start>).before(here())).last().location()
        if start.page() != here().page() { place(dy: -12pt, continuation) }
      }
    }
    block(breakable: not part.whole, above: 1.5em, below: 1.6em, {
      // Claiming room and giving it back starts a table only where several of its rows fit.
      let room = if not part.whole and part.rows.len() > 12 { 85pt } else { 0pt }
      block(breakable: false, sticky: true, below: if target == none { 0pt } else { 0.65em }, inset: (bottom: room), if target != none {
        [#metadata(none) <part-start>]
        if index == 0 [#metadata(none)#target#caption-text(caption)] else { continuation }
      })
      v(-room)
      table-part(part, size, totals, continued, if index == parts.len() - 1 { note })
    })
  }
}
