//! Power over time, as SVG.

use std::path::{Path, PathBuf};
use std::time::Duration;

use plotters::prelude::*;
use rawpmc_linux::energy::RESOLUTION;
use rawpmc_linux::save::replace_file;
use rawpmc_model::report::text::{printable, quantity};

use super::timeline::{Period, Sink};

const SIZE: (u32, u32) = (1000, 480);
const LEGEND_WIDTH: u32 = 210;
/// There is about one bin for each pixel. Beyond that, neighbours are merged.
const MOST_BINS: usize = 800;
const LONGEST_TITLE: usize = 70;
/// Okabe and Ito's palette, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

pub(crate) struct Plot {
    path: PathBuf,
    title: String,
    domains: Vec<String>,
    bins: Vec<Bin>,
    shortest_bin: Duration,
}

#[derive(Clone)]
struct Bin {
    end: Duration,
    length: Duration,
    /// For each domain, the joules and the seconds in which it had a value.
    sums: Vec<(f64, f64)>,
}

impl Bin {
    fn absorb(&mut self, next: &Self) {
        self.end = next.end;
        self.length += next.length;
        for (sum, more) in self.sums.iter_mut().zip(&next.sums) {
            *sum = (sum.0 + more.0, sum.1 + more.1);
        }
    }

    fn watts(&self, domain: usize) -> Option<f64> {
        let (joules, seconds) = self.sums[domain];
        (seconds > 0.0).then(|| joules / seconds)
    }
}

fn merged(bins: &[Bin]) -> Option<Bin> {
    let (first, rest) = bins.split_first()?;
    let mut whole = first.clone();
    rest.iter().for_each(|bin| whole.absorb(bin));
    Some(whole)
}

impl Sink for Plot {
    fn take(&mut self, sample: &Period) -> anyhow::Result<()> {
        let seconds = sample.length.as_secs_f64();
        let sums = sample
            .energy
            .iter()
            .map(|energy| energy.known().map_or((0.0, 0.0), |e| (e.watts * seconds, seconds)));
        let bin = Bin { end: sample.elapsed, length: sample.length, sums: sums.collect() };
        match self.bins.last_mut() {
            Some(last) if last.length < self.shortest_bin => last.absorb(&bin),
            Some(_) => self.bins.push(bin),
            None => (self.domains, self.bins) = (sample.domains.to_vec(), vec![bin]),
        }
        if self.bins.len() > MOST_BINS {
            self.bins = self.bins.chunks(2).filter_map(merged).collect();
            self.shortest_bin = sample.elapsed.div_f64(self.bins.len() as f64);
        }
        Ok(())
    }

    fn finish(&mut self) -> anyhow::Result<()> {
        // The last bin may be too short to mean anything.
        if let Some(last) = self.bins.pop_if(|last| last.length < RESOLUTION && last.end > last.length) {
            self.bins.last_mut().into_iter().for_each(|before| before.absorb(&last));
        }
        let mut svg = String::new();
        self.draw(&mut svg)?;
        Ok(replace_file(&self.path, &svg)?)
    }
}

impl Plot {
    pub fn new(path: &Path, command: Option<&str>) -> Self {
        let mut title =
            command.map_or("Power".into(), |command| format!("Power during {}", printable(command)));
        if let Some((cut, _)) = title.char_indices().nth(LONGEST_TITLE) {
            title.replace_range(cut.., "…");
        }
        Self { path: path.into(), title, domains: Vec::new(), bins: Vec::new(), shortest_bin: RESOLUTION }
    }

    /// Each bin is a level stretch, since its power is a mean.
    fn line(&self, domain: usize) -> Vec<(f64, f64)> {
        let levels = self.bins.iter().filter_map(|bin| {
            let watts = bin.watts(domain)?;
            Some([bin.end - bin.length, bin.end].map(|time| (time.as_secs_f64(), watts)))
        });
        levels.flatten().collect()
    }

    fn draw(&self, svg: &mut String) -> anyhow::Result<()> {
        let Some(whole) = merged(&self.bins) else { return Ok(()) };
        let lines: Vec<_> = (0..self.domains.len()).map(|domain| self.line(domain)).collect();
        let highest = lines.iter().flatten().map(|&(_, watts)| watts).fold(1.0, f64::max);

        let canvas = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        canvas.fill(&WHITE)?;
        let (graph, legend) = canvas.split_horizontally(SIZE.0 - LEGEND_WIDTH);
        let mut chart = ChartBuilder::on(&graph)
            .caption(&self.title, ("sans-serif", 21))
            .margin(16)
            .x_label_area_size(46)
            .y_label_area_size(62)
            .build_cartesian_2d(0.0..whole.end.as_secs_f64(), 0.0..highest * 1.05)?;
        let font = ("sans-serif", 17).into_font();
        let mut mesh = chart.configure_mesh();
        mesh.x_desc("seconds").y_desc("watts").label_style(font.clone());
        mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.1)).draw()?;

        legend.draw(&Text::new("Mean power", (4, 48), font.clone()))?;
        let rows = (76..).step_by(22).zip(COLOURS.iter().cycle());
        for ((domain, line), (y, colour)) in lines.into_iter().enumerate().zip(rows) {
            let stroke = colour.stroke_width(2);
            chart.draw_series([PathElement::new(line, stroke)])?;
            let mean = whole.watts(domain).map_or("absent".into(), |watts| quantity(watts, "W"));
            legend.draw(&PathElement::new([(4, y + 5), (26, y + 5)], stroke))?;
            legend.draw(&Text::new(format!("{}: {mean}", self.domains[domain]), (32, y), font.clone()))?;
        }
        Ok(canvas.present()?)
    }
}
