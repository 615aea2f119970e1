//! Saying how a figure stands against what Postroad aims for.

pub fn at_least(what: &str, figure: f64, target: f64) {
    print(what, figure, "at least", target, figure >= target);
}

pub fn at_most(what: &str, figure: f64, target: f64) {
    print(what, figure, "at most", target, figure <= target);
}

fn print(what: &str, figure: f64, bound: &str, target: f64, is_met: bool) {
    let verdict = if is_met { "met" } else { "MISSED" };
    println!("Target: {what}: {figure:.2}, for {bound} {target}: {verdict}");
}
