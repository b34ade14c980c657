function patches = open_results(folder)
% Opens a learner's folder in MATLAB or Octave: patches = open_results('RUN/LEARNER')
% The result is rows x columns (x channels) x atoms, or values x atoms if they are not pictures.
model = jsondecode(fileread(fullfile(folder, 'model.json')));
saved = load(fullfile(folder, 'dictionary.mat'));
patches = saved.dictionary';  % One atom a column.
if isempty(model.patch_shape), return, end
% An atom runs along its rows first, so its axes are read backwards.
axes = numel(model.patch_shape);
patches = reshape(patches, [flip(model.patch_shape(:))', model.atoms]);
patches = squeeze(permute(patches, [axes:-1:1, axes + 1]));
end
