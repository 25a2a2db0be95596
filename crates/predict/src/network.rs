//! A neural network of one hidden layer, from sparse inputs to one number.

use rand::{RngExt, SeedableRng};

const HIDDEN: usize = 16;
const EPOCHS: i32 = 600;
const LEARNING_RATE: f64 = 0.02;
const WEIGHT_DECAY: f64 = 1e-5;
/// Adam's usual two.
const MEMORIES: [f64; 2] = [0.9, 0.999];

/// The inputs that are not zero.
pub type Inputs = Vec<(usize, f64)>;

pub struct Network {
    /// A row for each input, then the hidden biases, the output's weights, and its bias at the start of a last row.
    weights: Vec<[f64; HIDDEN]>,
}

impl Network {
    fn rows(&self) -> [usize; 3] {
        [3, 2, 1].map(|from_end| self.weights.len() - from_end)
    }

    fn forward(&self, inputs: &Inputs) -> ([f64; HIDDEN], f64) {
        let [biases, output, last] = self.rows().map(|row| &self.weights[row]);
        let mut hidden = *biases;
        for &(at, x) in inputs {
            for (sum, weight) in hidden.iter_mut().zip(&self.weights[at]) {
                *sum += x * weight;
            }
        }
        let hidden = hidden.map(f64::tanh);
        let predicted = hidden.iter().zip(output).fold(last[0], |sum, (h, weight)| sum + h * weight);
        (hidden, predicted)
    }

    pub fn predict(&self, inputs: &Inputs) -> f64 {
        self.forward(inputs).1
    }

    /// Of half the mean squared error.
    fn gradient(&self, examples: &[(Inputs, f64)]) -> Vec<[f64; HIDDEN]> {
        let [biases, output, last] = self.rows();
        let mut gradient: Vec<_> = self.weights.iter().map(|row| row.map(|weight| WEIGHT_DECAY * weight)).collect();
        for (inputs, target) in examples {
            let (hidden, predicted) = self.forward(inputs);
            let error = (predicted - target) / examples.len() as f64;
            gradient[last][0] += error;
            for (unit, h) in hidden.into_iter().enumerate() {
                let back = error * self.weights[output][unit] * (1.0 - h * h);
                gradient[output][unit] += error * h;
                gradient[biases][unit] += back;
                for &(at, x) in inputs {
                    gradient[at][unit] += back * x;
                }
            }
        }
        gradient
    }

    pub fn train(width: usize, examples: &[(Inputs, f64)]) -> Self {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let row = |_| std::array::from_fn(|_| random.random_range(-0.1..0.1));
        let mut network = Self { weights: (0..width + 3).map(row).collect() };
        network.weights[width + 2][0] = examples.iter().map(|(_, target)| target / examples.len() as f64).sum();
        let mut moments = vec![[0.0; 2]; (width + 3) * HIDDEN];
        for epoch in 1..=EPOCHS {
            let gradient = network.gradient(examples);
            let started = MEMORIES.map(|memory| 1.0 - memory.powi(epoch));
            let weights = network.weights.as_flattened_mut().iter_mut();
            for ((weight, slope), [mean, square]) in weights.zip(gradient.as_flattened()).zip(&mut moments) {
                *mean += (1.0 - MEMORIES[0]) * (slope - *mean);
                *square += (1.0 - MEMORIES[1]) * (slope * slope - *square);
                *weight -= LEARNING_RATE * (*mean / started[0]) / ((*square / started[1]).sqrt() + 1e-8);
            }
        }
        network
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_learns_a_curve_that_no_line_fits() {
        let example = |x: f64| (vec![(0, x), (1, 1.0 - x)], 4.0 * (x - 0.5).powi(2));
        let network = Network::train(2, &(0..=10).map(|at| example(f64::from(at) / 10.0)).collect::<Vec<_>>());
        for (inputs, target) in [0.05, 0.45, 0.85].map(example) {
            assert!((network.predict(&inputs) - target).abs() < 0.08, "{inputs:?}");
        }
    }
}
